"""Which of a Dask cluster's workers can be given tasks, as they come, go, pause and fall silent."""

import asyncio
import logging
import math
import pickle
import time
import uuid
from collections.abc import Awaitable, Callable, Collection
from concurrent import futures
from typing import Any

from distributed import Client, Future
from distributed.system import MEMORY_LIMIT

from mwee_dask.errors import JobError
from mwee_dask.job.planning.memory import Worker

#: Given the names of the workers that respond, it orders missing ones, and says if any is in a queue.
Supply = Callable[[Collection[str]], bool]

_SILENT = "does not respond"
_LOST = "lost the connection to the scheduler; run the same command again to resume"

log = logging.getLogger("mwee_dask")


class UnfitError(JobError):
    """No worker can do the job."""


class Roster:
    """Never waits for a worker, and for the scheduler only ``patience`` seconds."""

    def __init__(self, client: Client, patience: float, supply: Supply | None) -> None:
        self._client, self._patience, self._supply = client, patience, supply
        #: All workers by address, and those of them that are fit for the job and respond.
        self.present: dict[str, Worker] = {}
        self.ready: dict[str, Worker] = {}
        #: Each worker's latest heartbeat on the scheduler's clock, and when we first saw it on ours.
        self._beats: dict[str, tuple[float, float]] = {}
        self._looked, self._hopeless_since = -math.inf, math.inf
        self.examine(None)

    def examine(self, test: bytes | None) -> None:
        """From now on, a worker must first run this sealed call, which returns its fault or None."""
        self._test, self._any_passed = test, False
        self._tests: dict[str, futures.Future] = {}
        self._faults: dict[str, str | None] = {}
        self._told: set[tuple[str, str]] = set()

    def start(self, name: str, call: bytes, address: str) -> futures.Future:
        """Run a sealed call on one worker. Cancelling the result gives the task up."""
        self.check_connection()
        key = f"{name}-{uuid.uuid4().hex}"
        task = self._client.submit(pickle.loads, call, key=key, workers=[address])
        result = self._in_background(task)
        result.add_done_callback(lambda _: task.release())
        return result

    def _in_background(self, awaitable: Awaitable | Future) -> futures.Future:
        async def wait() -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._client.loop.asyncio_loop)  # type: ignore[union-attr]

    def check_connection(self) -> None:
        if self._client.status != "running":
            raise JobError(_LOST)

    def _ask_scheduler(self) -> dict[str, dict[str, Any]]:
        self.check_connection()
        answer = self._in_background(self._client.scheduler.identity(n_workers=-1))  # type: ignore[union-attr]
        try:
            # Counted in steps, so that time which the driver spends suspended is left out.
            for _ in range(math.ceil(10 * self._patience)):
                if futures.wait([answer], 0.1).done:
                    return answer.result()["workers"]
                self.check_connection()
        except (OSError, futures.CancelledError) as error:
            raise JobError(_LOST) from error
        finally:
            answer.cancel()
        raise JobError(f"the scheduler has not answered for {self._patience:g} s")

    def is_due(self) -> bool:
        interval = max(0.5, len(self.present) / 100) if self.ready else 0.05
        tested = any(test.done() for test in self._tests.values())
        return tested or time.monotonic() > self._looked + interval

    def look(self) -> None:
        """Bring ``present`` and ``ready`` up to date. Raises `JobError` once waiting is of no use."""
        infos, now = self._ask_scheduler(), time.monotonic()
        for address in self.present.keys() - infos.keys():
            del self._beats[address]
            self._faults.pop(address, None)
            if test := self._tests.pop(address, None):
                test.cancel()
        self.present = {
            address: Worker(info["memory_limit"] or MEMORY_LIMIT, info["nthreads"])
            for address, info in infos.items()
        }
        hindrances = {
            address: hindrance
            for address, info in infos.items()
            if (hindrance := self._absence(address, info, now) or self._fault(address))
        }
        self.ready = {
            address: worker
            for address, worker in self.present.items()
            if address not in hindrances and address not in self._tests
        }
        self._looked = now
        queued = self._supply and self._supply(
            [str(info["name"]) for address, info in infos.items() if hindrances.get(address) != _SILENT]
        )
        self._judge(hindrances, hopeful=bool(queued or len(hindrances) < len(infos)))

    def _absence(self, address: str, info: dict[str, Any], now: float) -> str | None:
        if address not in self._beats or self._beats[address][0] != info["last_seen"]:
            self._beats[address] = info["last_seen"], now
        if now - self._beats[address][1] > max(2, self._patience / 3):
            return _SILENT
        if info["status"] == "paused":
            return "is paused, which Dask does when a worker's memory is nearly full"
        return "is closing" if info["status"].startswith("closing") else None

    def _fault(self, address: str) -> str | None:
        if self._test and address not in self._faults and address not in self._tests:
            self._tests[address] = self.start("check", self._test, address)
        if address in self._tests and self._tests[address].done():
            try:
                self._faults[address] = self._tests.pop(address).result()
            except Exception as error:  # Another installation can fail in any way.
                self.check_connection()
                self._faults[address] = f"lacks this release of mwee-dask or a package that it needs: {error}"
            self._any_passed |= not self._faults[address]
        return self._faults.get(address)

    def _judge(self, hindrances: dict[str, str], hopeful: bool) -> None:
        causes = [f"worker {address} {hindrance}" for address, hindrance in hindrances.items()]
        cause = "".join(causes[:1]) + f" ({len(causes):,} workers cannot be used)" * (len(causes) > 1)
        if causes and not self._any_passed and all(self._faults.get(address) for address in self.present):
            raise UnfitError(cause)
        for address, hindrance in hindrances.items() - self._told if self.ready else ():
            log.warning("going on without worker %s, which %s", address, hindrance)
            self._told.add((address, hindrance))
        self._hopeless_since = math.inf if hopeful else min(self._hopeless_since, self._looked)
        if self._looked - self._hopeless_since > self._patience:
            waited = f"for {self._patience:g} s (--worker-timeout)"
            raise JobError(
                f"no worker could be used {waited}: {cause}"
                if cause
                else f"the cluster has had no workers {waited}"
            )

    def wait_for(self, enough: Callable[[], object]) -> None:
        self.look()
        while not enough():
            time.sleep(0.02 if self._tests else 0.1)
            self.look()
