"""How a stage's blocks are fused into tasks. Each block stores its own result, so this changes none."""

import math
from collections.abc import Sequence
from typing import TypeVar

from mwee_dask.job.planning.memory import Worker

Item = TypeVar("Item")

#: The stages with an item for each block, and roughly the seconds that a block takes.
BLOCK_STAGES = {"compare": 0.125, "survey": 0.125, "solve": 1.0, "assign": 0.125}
#: The seconds of the longest task, and those that any task costs the scheduler and the driver.
_LONGEST, _OVERHEAD = 8.0, 0.0025
#: A smaller cluster is given tasks for this many threads, so that workers which join it find some.
_FEWEST_THREADS = 8


def fused(stage: str, items: Sequence[Item], workers: list[Worker]) -> list[Sequence[Item]]:
    """Rounds of one task for each thread. A round takes at most half of what is left.

    So tasks are long at first, and short at the end, where a long one would leave cores idle. But a task
    that is over before its round has been handed out would leave them idle too.
    """
    threads = max(_FEWEST_THREADS, sum(worker.threads for worker in workers))
    most, least = (math.ceil(seconds / BLOCK_STAGES[stage]) for seconds in (_LONGEST, threads * _OVERHEAD))
    parts, done = [], 0
    while done < len(items):
        share = math.ceil((len(items) - done) / threads)
        size = min(most, share, max(least, math.ceil(share / 2)))
        starts = range(done, len(items), size)[:threads]
        parts += [items[start : start + size] for start in starts]
        done += size * len(starts)
    return parts
