"""What a job's tasks allocate, from its settings and the size of its data."""

from mwee_dask.job.planning.grid import Grid
from mwee_dask.job.planning.memory import MB, Needs
from mwee_dask.job.settings.build import penalty_of
from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
from mwee_dask.maths.exemplars import POOL_FEATURES
from mwee_dask.maths.index.cells import KEY_FEATURES, PROBES, SHARD_KEYS, TASK_ATOMS
from mwee_dask.maths.index.shortlist import Shortlists
from mwee_dask.maths.prepare.edges import Edges
from mwee_dask.maths.prepare.flattened import possible_shapes
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.solve.dictionary import sketch_size
from mwee_dask.maths.solve.gram import gram_pays
from mwee_dask.maths.solve.losses import Loss


def shortlist_size(method: Method, features: int) -> int:
    """The atoms that an index opens to each sample. It ranks by cosine, so a robust loss gets more."""
    penalty = penalty_of(method)
    if (method.penalty.name or "l1") == "l1":
        return 24 if method.loss.name == "squared" else 64
    return min(penalty.working_set(Shortlists.size, features), penalty.stored)


def needs_of(
    layout: Layout, itemsize: int, decode_bytes: int, method: Method, grid: Grid, atoms: int
) -> Needs:
    """What the tasks of a job with this many atoms allocate."""
    noises = {name for pair in method.noises(layout, grid.pilot).items() for name in pair if name}
    widest = max(NoiseModel(name, layout).features for name in noises)
    # The Gram matrix is judged on the features that are sure, and memory on the most that there may be.
    gram_worthwhile = gram_pays(atoms, method.preparation.project or widest, grid.samples)
    for shape in possible_shapes(layout.size) if method.seeks_images(layout) else ():
        widest = max(widest, Edges(shape).size)
    raw_row, features = layout.size * itemsize, method.preparation.project or widest
    penalty = penalty_of(method)
    working_set = penalty.working_set(atoms, features)
    # The prepared rows, the weighted residuals, both again as finished samples leave, and a mask.
    sample = 5 * layout.size + 13 * features + 64 * working_set
    result = 48 * grid.block_rows * min(penalty.stored, working_set // 2 + 1)
    pool_share = 3 * raw_row * (grid.pool * grid.block_rows // grid.samples + 1)
    fitting = 40 if "whitened" in noises else 5  # That fit works in float64.
    setup = max(
        grid.pilot * (raw_row + max(raw_row, fitting * layout.size)) + 16 * grid.pilot**2,
        min(grid.piece_rows, grid.atoms) * (4 * features) + (pool_share if grid.exemplars else decode_bytes),
        pool_share + decode_bytes,
        grid.pool * 16 * min(features, POOL_FEATURES) + pool_share if grid.exemplars else 0,
    )
    key, searching = 4 * min(features + 1, KEY_FEATURES[1]) * grid.indexed, 0
    if grid.indexed:  # A block is prepared and searched whole. The tasks that build the index take less.
        listed = 20 * shortlist_size(method, features) + 24 * PROBES[1]
        searching = grid.block_rows * (5 * features + key + listed) + 2 * SHARD_KEYS * key
        setup = max(setup, 3 * TASK_ATOMS * key + 40 * MB)
    with_gram = (gram_worthwhile and not grid.indexed) and any(
        penalty.uses_gram(Loss.named(loss), features) for loss in method.loss.candidates()
    )
    return Needs(
        atom=4 * features,
        atoms=atoms,
        raw_row=raw_row,
        sample=sample,
        block_rows=grid.block_rows,
        fixed=decode_bytes + penalty.scratch_bytes(atoms, features) + result + searching,
        working_set=working_set,
        setup=setup + 8 * MB,
        index=200 * atoms,
        sketches=4 * sketch_size(features) * atoms * (method.loss.name != "squared" and not grid.indexed),
        keys=key * atoms,
        gram=(4 * atoms**2 + 40 * MB) * with_gram,
    )
