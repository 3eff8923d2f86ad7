"""How a stage's blocks are fused into tasks. Each block stores its own result, so this changes none."""

import math
from collections.abc import Sequence
from typing import TypeVar

from mwee_dask.job.planning.memory import Worker

Item = TypeVar("Item")

#: The most blocks in a task. Solving one takes about a second, and reading one a small part of that.
BLOCK_STAGES = {"compare": 64, "survey": 64, "solve": 8, "assign": 64}
#: A smaller cluster is given tasks for this many threads, so that workers which join it find some.
_FEWEST_THREADS = 8


def fused(stage: str, items: Sequence[Item], workers: list[Worker]) -> list[Sequence[Item]]:
    """Rounds of one task for each thread. A round takes at most half of what is left.

    So tasks are long at first, and single blocks at the end, where a long one would leave cores idle.
    """
    threads = max(_FEWEST_THREADS, sum(worker.threads for worker in workers))
    parts, done = [], 0
    while done < len(items):
        size = min(BLOCK_STAGES.get(stage, 1), math.ceil((len(items) - done) / (2 * threads)))
        starts = range(done, len(items), size)[:threads]
        parts += [items[start : start + size] for start in starts]
        done += size * len(starts)
    return parts
