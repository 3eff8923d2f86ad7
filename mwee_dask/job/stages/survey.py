"""Read all of the input once: refuse what cannot be clustered, fingerprint it, and keep a pool of rows."""

import hashlib
import zlib
from typing import NamedTuple

import numpy as np

from mwee_dask.errors import InputError
from mwee_dask.job.context import Job
from mwee_dask.job.records import SurveyedBlock
from mwee_dask.job.stages.driver import Driver


class ChangedInputError(InputError):
    """The input is not what the stored blocks were computed from."""


class Surveyed(NamedTuple):
    fingerprint: str
    #: The number of missing entries.
    missing: int


class _Tally(NamedTuple):
    """What the driver learns of a block."""

    digest: int
    missing: int
    #: The row and column of the first infinite entry.
    infinite: tuple[int, int] | None = None


def _read_block(job: Job, block: int) -> SurveyedBlock | _Tally:
    """The block's record, or only a tally if it has an infinite entry."""
    rows, pool = job.grid.rows(block), job.grid.pool_rows(job.method.seed)
    pool, kept, digest, missing = pool[(pool >= rows.start) & (pool < rows.stop)], [], 0, 0
    for start, samples in job.batches(rows):
        samples = np.ascontiguousarray(samples)
        if samples.dtype.kind == "f" and not np.isfinite(samples).all():
            if (infinite := np.isinf(samples)).any():
                row, column = divmod(int(infinite.argmax()), samples.shape[1])
                return _Tally(-1, 0, (start + row, column))
            missing += int(np.count_nonzero(np.isnan(samples)))
        digest = zlib.crc32(samples.reshape(-1).view(np.uint8).data, digest)
        kept.append(samples[pool[(pool >= start) & (pool < start + len(samples))] - start])
    return SurveyedBlock(digest, missing, pool, np.concatenate(kept))


def survey_block(job: Job, block: int) -> _Tally:
    if stored := SurveyedBlock.find(job.work, f"survey/{block}"):
        return _Tally(stored.digest, stored.missing)
    found = _read_block(job, block)
    if isinstance(found, SurveyedBlock):
        found.put(job.work, f"survey/{block}")
        return _Tally(found.digest, found.missing)
    return found


def compare_block(job: Job, block: int) -> tuple[int, bool]:
    """The block's digest now, and whether another one is stored. It writes nothing."""
    digest, stored = _read_block(job, block).digest, SurveyedBlock.find(job.work, f"survey/{block}")
    return digest, bool(stored and stored.digest != digest)


def _fingerprint(digests: list[int]) -> str:
    return hashlib.sha256(np.array(digests, "<i8").tobytes()).hexdigest()[:32]


def survey(driver: Driver) -> Surveyed:
    found = driver.stage("survey", survey_block, range(driver.job.grid.blocks))
    for row, column in (block.infinite for block in found if block.infinite):
        raise InputError(
            f"row {row}, column {column} is infinite (counting from 0); use NaN if it is missing"
        )
    return Surveyed(_fingerprint([block.digest for block in found]), sum(block.missing for block in found))


def compare(driver: Driver, fingerprint: str) -> None:
    """Read the input again, and raise `ChangedInputError` unless it has this fingerprint."""
    grid = driver.job.grid
    found = driver.stage("compare", compare_block, range(grid.blocks))
    if _fingerprint([digest for digest, _ in found]) != fingerprint:
        changed = [grid.rows(block) for block, (_, differs) in enumerate(found) if differs]
        where = f" within rows {changed[0].start:,} to {changed[-1].stop - 1:,}" if changed else ""
        raise ChangedInputError(f"the input has changed{where}")
