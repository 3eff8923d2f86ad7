"""Imported only by the process that local workers are forked from. It must start no thread."""

import gc

gc.disable()

from mwee_dask.job.clusters import worker  # noqa: E402, F401
from mwee_dask.maths.compiled import warm_up  # noqa: E402

warm_up()
# A collection would write to every object, and so copy the pages that the workers share.
gc.freeze()
gc.enable()
