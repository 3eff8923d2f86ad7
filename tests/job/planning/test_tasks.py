"""Blocks are fused into tasks that are few, yet leave no core idle."""

import heapq

from hypothesis import given, settings
from hypothesis import strategies as st

from mwee_dask.job.planning.memory import Worker
from mwee_dask.job.planning.tasks import BLOCK_STAGES, fused


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(list(BLOCK_STAGES)), st.integers(1, 5000), st.integers(1, 1000))
def test_every_block_is_done_once_and_the_stage_ends_as_soon_as_without_fusing(stage, blocks, threads):
    parts = fused(stage, range(blocks), [Worker(10**9, threads)])
    assert [block for part in parts for block in part] == list(range(blocks))
    ends = [0] * threads
    for part in parts:
        heapq.heapreplace(ends, ends[0] + len(part))
    assert max(ends) == -(-blocks // threads)
