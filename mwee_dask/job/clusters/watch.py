"""Watches a Dask cluster while tasks wait, and names the cause where Dask would wait for ever."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from distributed import Client

from mwee_dask.errors import JobError

#: Given whether each worker that responds is busy, by name, and the number of tasks to come, it orders
#: workers. It returns whether any is in a queue.
Supply = Callable[[dict[str, bool], int], bool]

SILENT = "does not respond"
_PAUSED = "is paused, which Dask does when a worker's memory is nearly full"
_LOST = "lost the connection to the scheduler; run the same command again to resume"

log = logging.getLogger("mwee_dask")


class UnfitError(JobError):
    """No worker can do the job."""


def within(seconds: float, function: Callable[[], Any], check: Callable[[], None] = lambda: None) -> Any:
    """The function's result, or `TimeoutError`. The client's own calls wait for ever on a frozen process."""
    answer: futures.Future = futures.Future()

    def call() -> None:
        try:
            answer.set_result(function())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    # Counted in steps, so that time which the driver spends suspended is left out.
    for _ in range(math.ceil(10 * seconds)):
        if futures.wait([answer], 0.1).done:
            break
        check()
    return answer.result(0)


class Watch:
    """Never waits for a worker, and for the scheduler only ``patience`` seconds."""

    def __init__(self, client: Client, patience: float, supply: Supply | None) -> None:
        self._client, self._patience, self._supply = client, patience, supply
        #: By address: what the scheduler says of each worker, and the keys of its tasks.
        self.workers: dict[str, dict[str, Any]] = {}
        self.keys: dict[str, list] = {}
        #: The workers that failed the job's check and those that passed it.
        self.faults: dict[str, str] = {}
        self.passed: set[str] = set()
        #: The workers that cannot be used now, each with the reason.
        self.hindered: dict[str, str] = {}
        self._told: set[tuple[str, str]] = set()
        #: Each worker's latest heartbeat at work on the scheduler's clock, and when we saw it on ours.
        self._beats: dict[str, tuple[float, float]] = {}
        self._looked, self._hopeless_since = -math.inf, math.inf

    @property
    def usable(self) -> list[str]:
        return [address for address in self.workers if address not in self.hindered]

    def check_connection(self) -> None:
        if self._client.status != "running":
            raise JobError(_LOST)

    def ask(self, function: Callable[[], Any]) -> Any:
        self.check_connection()
        try:
            return within(self._patience, function, self.check_connection)
        except TimeoutError as error:
            raise JobError(f"the scheduler has not answered for {self._patience:g} s") from error
        except (OSError, futures.CancelledError) as error:
            raise JobError(_LOST) from error

    def is_due(self) -> bool:
        return time.monotonic() > self._looked + max(0.5, len(self.workers) / 100)

    def look(self, tasks: int) -> None:
        """Raises `JobError` once waiting is of no use to this many tasks."""
        client, before, now = self._client, self.keys, time.monotonic()
        self.workers, self.keys = self.ask(
            lambda: (client.scheduler_info(n_workers=-1)["workers"], client.processing())
        )
        for address in before.keys() - self.keys.keys():
            if before[address]:
                log.warning("lost worker %s; its tasks will run again", address)
        self._looked, self.hindered = time.monotonic(), {}
        for address, info in self.workers.items():
            paused = info["status"] == "paused"
            if address not in self._beats or (self._beats[address][0] != info["last_seen"] and not paused):
                self._beats[address] = info["last_seen"], now
            # A short pause is usual at the peak of a task, which goes on meanwhile.
            if now - self._beats[address][1] > max(2, self._patience / 3) / (2 if paused else 1):
                self.hindered[address] = _PAUSED if paused else SILENT
            elif address in self.faults:
                self.hindered[address] = self.faults[address]
        busy = {
            str(info["name"]): bool(self.keys.get(address))
            for address, info in self.workers.items()
            if self.hindered.get(address) != SILENT
        }
        self._judge(queued=bool(self._supply and self._supply(busy, tasks)))

    def _judge(self, queued: bool) -> None:
        causes = [f"worker {address} {reason}" for address, reason in self.hindered.items()]
        cause = "".join(causes[:1]) + f" ({len(causes):,} workers cannot be used)" * (len(causes) > 1)
        if causes and not self.passed and self.workers.keys() <= self.faults.keys():
            raise UnfitError(cause)
        for address, reason in self.hindered.items() - self._told if self.usable else ():
            log.warning("going on without worker %s, which %s", address, reason)
            self._told.add((address, reason))
        self._hopeless_since = math.inf if queued or self.usable else min(self._hopeless_since, self._looked)
        if self._looked - self._hopeless_since > self._patience:
            waited = f"for {self._patience:g} s (--worker-timeout)"
            raise JobError(
                f"no worker could be used {waited}: {cause}"
                if cause
                else f"the cluster has had no workers {waited}"
            )

    def blame(self, address: str, fault: str) -> None:
        if address not in self.faults:
            self.faults[address], self._looked = fault, -math.inf

    def progressed(self, address: str) -> None:
        self.passed.add(address)
        self._hopeless_since = math.inf
