"""Views of the samples by name. Each is another guess at what does not matter within a class."""

from mwee_dask.maths.cut.views import counts, euclidean, learned, principal
from mwee_dask.maths.cut.views.base import View

VIEWS: dict[str, View] = {
    "principal": principal.Principal(),
    "filtered": learned.LearnedFilter(floor=1.0, leading=True),
    "whitened": learned.LearnedFilter(floor=0.1, leading=False, graph="neighbours"),
    "counts": counts.Counts(),
    "standardised": euclidean.Standardised(),
    "raw": euclidean.Raw(graph="neighbours"),
}
