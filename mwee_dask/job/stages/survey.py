"""Read all of the input once: refuse what cannot be clustered, fingerprint it, and keep a pool of rows."""

import hashlib
import zlib
from functools import partial, update_wrapper
from typing import NamedTuple

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.context import Job
from mwee_dask.job.stages.driver import Driver


class ChangedInputError(InputError):
    """The input is not what the stored blocks were computed from."""


class Surveyed(NamedTuple):
    digest: int
    missing: int
    #: The first infinite entry's row and column.
    infinite: tuple[int, int] | None = None


def survey_block(job: Job, block: int, compare: bool = False) -> Surveyed:
    stored = job.work.find(f"survey/{block}")
    known = stored and Surveyed(int(stored["digest"]), int(stored["missing"]))
    del stored
    if known and not compare:
        return known
    rows, pool = job.grid.rows(block), job.grid.pool_rows(job.method.seed)
    pool, kept, digest, missing = pool[(pool >= rows.start) & (pool < rows.stop)], [], 0, 0
    for start, samples in job.batches(rows):
        samples = np.ascontiguousarray(samples)
        if samples.dtype.kind == "f" and not np.isfinite(samples).all():
            if len(places := np.argwhere(np.isinf(samples))):
                return Surveyed(0, 0, (start + int(places[0, 0]), int(places[0, 1])))
            missing += int(np.count_nonzero(np.isnan(samples)))
        digest = zlib.crc32(samples.reshape(-1).view(np.uint8).data, digest)
        kept.append(samples[pool[(pool >= start) & (pool < start + len(samples))] - start])
    if compare and (not known or known.digest != digest):
        raise ChangedInputError(f"the input has changed, in rows {rows.start:,} to {rows.stop - 1:,}")
    if not known:
        job.work.put(
            f"survey/{block}", digest=digest, missing=missing, rows=pool, samples=np.concatenate(kept)
        )
    return Surveyed(digest, missing)


def survey(driver: Driver, compare: bool) -> tuple[str, int]:
    """The input's fingerprint and its number of missing entries. With ``compare``, it must be as stored."""
    task = update_wrapper(partial(survey_block, compare=compare), survey_block)
    found = driver.stage("survey", task, range(driver.job.grid.blocks))
    for block in found:
        if block.infinite:
            raise InputError(
                "row {}, column {} is infinite (counting from 0); use NaN if it is missing".format(
                    *block.infinite
                )
            )
    digests = np.array([block.digest for block in found], "<u4")
    return hashlib.sha256(digests.tobytes()).hexdigest()[:32], sum(block.missing for block in found)
