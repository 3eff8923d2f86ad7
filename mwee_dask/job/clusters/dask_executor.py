"""Tasks on a Dask cluster.

The driver names the worker for each task. That keeps tasks off workers that cannot do the job, and
lets it repeat those of a worker that has paused or frozen, for which Dask would wait.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, KilledWorker

from mwee_dask import __version__
from mwee_dask.errors import JobError
from mwee_dask.job.clusters import worker
from mwee_dask.job.clusters.executor import Executor, Item, Result
from mwee_dask.job.clusters.roster import Roster, Supply, UnfitError, log
from mwee_dask.job.context import Job
from mwee_dask.job.planning.memory import BASE, Worker

#: A task that has been running on this many workers as they died is taken to be the cause.
_DEATHS = 4


class _Stage:
    """Numbered tasks, each run until it has one result."""

    def __init__(self, roster: Roster, name: str, count: int, call: Callable[[int], bytes]) -> None:
        self._roster, self._name, self._call = roster, name, call
        self._fresh = deque(range(count))
        #: Started and without a result, and those of them that no ready worker has.
        self._open: set[int] = set()
        self._again: deque[int] = deque()
        #: Each worker's tasks, oldest first.
        self._given: dict[str, dict[futures.Future, int]] = {}
        self._ended: SimpleQueue[tuple[str, futures.Future]] = SimpleQueue()
        self._deaths: Counter[int] = Counter()
        self._threads = 0

    def results(self) -> Iterator[tuple[int, Any]]:
        try:
            self._deal()
            while self._open or self._fresh:
                if self._roster.is_due():
                    self._review()
                try:
                    address, future = self._ended.get(timeout=0.05)
                except Empty:
                    continue
                number = self._given.get(address, {}).pop(future, None)
                if number is None or number not in self._open:
                    continue
                try:
                    result = future.result()
                except (KilledWorker, futures.CancelledError):
                    self._roster.check_connection()
                    self._blame(number)
                    continue
                self._open.remove(number)
                self._fill(address, ahead=True)
                yield number, result
        finally:
            for given in self._given.values():
                for future in given:
                    future.cancel()

    def _review(self) -> None:
        before = self._roster.present
        self._roster.look()
        for address in self._given.keys() - self._roster.present.keys():
            if lost := self._given.pop(address):
                log.warning("lost worker %s; its tasks will run again", address)
            for future in lost:
                future.cancel()
            for number in self._open.intersection(list(lost.values())[: before[address].threads]):
                self._blame(number)
        held = {number for address in self._roster.ready for number in self._given.get(address, {}).values()}
        self._again = deque(sorted(self._open - held))
        self._deal()

    def _blame(self, number: int) -> None:
        self._deaths[number] += 1
        if self._deaths[number] >= _DEATHS:
            raise JobError(
                f"{_DEATHS} workers died in the same task of {self._name}; "
                "see their logs, and raise --memory-limit or their wall time"
            )

    def _deal(self) -> None:
        self._threads = sum(ready.threads for ready in self._roster.ready.values())
        for ahead in (False, True):
            for address in self._roster.ready:
                self._fill(address, ahead)

    def _fill(self, address: str, ahead: bool) -> None:
        """A task for each thread. One more hides the round trip, but near the end would hold others up."""
        if address not in self._roster.ready:
            return
        given, threads = self._given.setdefault(address, {}), self._roster.ready[address].threads
        while self._again or self._fresh:
            if len(given) >= threads + (ahead and len(self._fresh) > self._threads):
                return
            if not self._again:
                self._open.add(number := self._fresh.popleft())
            elif (number := self._again.popleft()) not in self._open:
                continue
            future = self._roster.start(self._name, self._call(number), address)
            given[future] = number
            future.add_done_callback(lambda ended: self._ended.put((address, ended)))


class DaskExecutor(Executor):
    """``local`` workers were started here for this job, and so need no check and no tidying."""

    def __init__(
        self,
        client: Client,
        *,
        patience: float = 60,
        in_process: bool = False,
        local: bool = False,
        supply: Supply | None = None,
    ) -> None:
        self._roster, self.in_process, self._local = Roster(client, patience, supply), in_process, local
        self._fit: list[Worker] = []
        self._peak = 0

    def workers(self) -> list[Worker]:
        """Those fit for the job. Until one is checked: the roomiest, which decide whether it can be done."""
        if self._fit:
            return self._fit
        self._roster.wait_for(lambda: self._roster.present)
        present = self._roster.present.values()
        roomiest = max(present, key=lambda one: (one.memory - BASE) / one.threads)
        return [one for one in present if one == roomiest]

    def check(self, job: Job) -> None:
        """Wait for one fit worker. The others, and any that join later, are checked alongside the job."""
        if not self._local:
            job.work.remove("checks")
            job.work.write(f"checks/{job.session}", b"")
            self._roster.examine(
                worker.sealed(worker.fault, __version__, worker.packed(job, self.in_process))
            )
        try:
            self._roster.wait_for(lambda: self._roster.ready)
        except UnfitError:
            job.samples.read(0, 1)  # If this fails too, the input is at fault.
            raise

    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        listed, packed = list(items), worker.packed(job, self.in_process)

        def call(number: int) -> bytes:
            return worker.sealed(worker.perform, task, packed, listed[number])

        for number, (result, peak) in _Stage(self._roster, task.__name__, len(listed), call).results():
            self._peak = max(self._peak, peak)
            self._fit = list(self._roster.ready.values()) or self._fit
            yield listed[number], result

    def release(self, job: Job) -> None:
        worker.forget(job.session)
        if self._local:
            return
        with suppress(JobError, OSError):  # The job is done, whatever has become of the cluster.
            job.work.remove("checks")
            call = worker.sealed(worker.forget, job.session)
            started = [self._roster.start("forget", call, address) for address in self._roster.ready]
            for future in futures.wait(started, timeout=2).not_done:
                future.cancel()

    def peak_memory(self) -> int:
        return self._peak
