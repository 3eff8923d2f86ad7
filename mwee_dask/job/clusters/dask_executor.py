"""Tasks on a Dask cluster, as a bounded number of futures. Dask places, retries, steals and scales."""

import asyncio
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

import mwee_dask
from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters import machine, worker
from mwee_dask.job.clusters.executor import Executor, Item, Result
from mwee_dask.job.clusters.watch import SILENT, Supply, UnfitError, Watch, within
from mwee_dask.job.context import Job
from mwee_dask.job.planning.memory import BASE, Worker

#: An adaptive cluster grows with the work that its scheduler sees, so it is shown more than it can do.
_FEWEST_FUTURES, _FUTURES_PER_THREAD = 128, 4


class _Sent(NamedTuple):
    number: int
    future: Future
    #: The workers that may run it, if some may not.
    allowed: list[str] | None
    #: How many workers were known to be unfit.
    faults: int


class DaskExecutor(Executor):
    """``planned`` workers are started for this job. ``local`` ones need no check and no tidying."""

    def __init__(
        self,
        client: Client,
        patience: float = 60,
        planned: list[Worker] | None = None,
        *,
        local: bool = False,
        supply: Supply | None = None,
    ) -> None:
        self._client, self._watch = client, Watch(client, patience, supply)
        self._planned, self._local, self._peak = planned, local, 0
        #: The workers that were last seen, and the number of their threads.
        self._seen: list[Worker] = []
        self._threads = 0

    def workers(self) -> list[Worker]:
        """The roomiest first. Until one is checked only those, since they decide whether the job fits."""
        if self._planned:
            return self._planned
        self._look(1)
        if not self._seen:
            demand = self._client.submit(
                int, pure=False
            )  # An adaptive cluster starts a worker only for a task.
            while not self._seen:
                time.sleep(0.1)
                self._look(1)
            demand.release()
        ranked = sorted(self._seen, key=lambda one: (BASE - one.memory) / one.threads)
        return ranked if self._watch.passed else [one for one in ranked if one == ranked[0]]

    def _look(self, tasks: int) -> None:
        self._watch.look(tasks)
        infos = [info for address, info in self._watch.workers.items() if address not in self._watch.faults]
        seen = [Worker(info["memory_limit"] or machine.memory(), info["nthreads"]) for info in infos]
        self._seen, self._threads = seen or self._seen, sum(one.threads for one in seen)

    def check(self, job: Job) -> None:
        """Wait for one fit worker. Every other is checked as part of its first task."""
        if self._local:
            return
        job.work.remove("checks")
        job.work.write(f"checks/{job.session}", b"")
        self._watch.faults, self._watch.passed = {}, set()
        self._look(job.grid.blocks)  # Workers that have to queue are ordered for the stages to come.
        try:
            # A task for each, so that they all load the package at the same time.
            next(self.run(worker.idle, job, range(max(1, len(self._watch.workers)))))
        except UnfitError:
            job.samples.read(0, 1)  # If this fails too, the input is at fault.
            raise

    def run(
        self, task: Callable[[Job, Item], Result], job: Job, items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        listed, watch, group = list(items), self._watch, f"{task.__name__}-{uuid.uuid4().hex}"
        seal = partial(worker.sealed, worker.perform, mwee_dask.__version__, pickle.dumps(job))
        waiting = deque(range(len(listed)))
        sent: dict[futures.Future, _Sent] = {}
        ended: SimpleQueue[futures.Future] = SimpleQueue()

        def take_back(fetch: futures.Future) -> int:
            fetch.cancel()
            sent[fetch].future.release()
            return sent.pop(fetch).number

        try:
            while waiting or sent:
                if watch.is_due():
                    self._look(len(waiting) + len(sent))
                    waiting.extendleft(map(take_back, self._stuck(sent)))
                most = max(_FEWEST_FUTURES, _FUTURES_PER_THREAD * self._threads)
                while waiting and len(sent) < most and (not watch.hindered or watch.usable):
                    number, allowed = waiting.popleft(), watch.usable if watch.hindered else None
                    call = seal(not self._local, pickle.dumps((task, listed[number])))
                    future, fetch = self._submit(group, call, allowed)
                    sent[fetch] = _Sent(number, future, allowed, len(watch.faults))
                    fetch.add_done_callback(ended.put)
                with suppress(Empty):
                    if (fetch := ended.get(timeout=0.1)) in sent:
                        reply, number = self._reply(fetch, sent[fetch], task.__name__), take_back(fetch)
                        if reply:
                            yield listed[number], reply.result
                        else:
                            waiting.appendleft(number)
        finally:
            for fetch in list(sent):
                take_back(fetch)

    def _submit(self, group: str, call: bytes, allowed: list[str] | None) -> tuple[Future, futures.Future]:
        """Dask's future, and one for its fetched result: `Future.result` would wait on a frozen worker."""
        self._watch.check_connection()
        key = group, uuid.uuid4().hex
        future = self._client.submit(pickle.loads, call, key=key, workers=allowed, fifo_timeout="0ms")

        async def fetch() -> Any:
            return await future

        return future, asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)  # type: ignore[union-attr]

    def _stuck(self, sent: dict[futures.Future, _Sent]) -> list[futures.Future]:
        """The tasks that Dask would leave with a paused or frozen worker, or keep for one that is gone."""
        watch = self._watch
        if not (usable := set(watch.usable)) and watch.hindered:
            return []
        held = {key for address in watch.hindered for key in watch.keys.get(address, ())}
        silent = {address for address, reason in watch.hindered.items() if reason == SILENT}
        return [
            fetch
            for fetch, one in reversed(sent.items())
            if one.future.key in held
            or (one.allowed and usable.isdisjoint(one.allowed))
            # It is finished, but its result may lie on the frozen worker.
            or (silent and one.future.done() and not fetch.done())
        ]

    def _reply(self, fetch: futures.Future, sent: _Sent, name: str) -> worker.Reply | None:
        """None if the task has to be sent again, since its worker was unfit or it was cancelled."""
        try:
            reply = fetch.result()
        except KilledWorker as error:
            raise JobError(
                f"{error.allowed_failures + 1} workers died in the same task of {name}; "
                "see their logs, and raise --memory-limit or their wall time"
            ) from error
        except futures.CancelledError:
            return None
        except (InputError, JobError, OSError, MemoryError):
            self._watch.check_connection()
            raise
        except Exception:  # Another installation can fail in any way, and Dask does not say where.
            self._look(1)
            answers = self._on_each(self._watch.usable, worker.idle)
            for address, answer in answers.items():
                if isinstance(answer, Exception) and not isinstance(answer, OSError):
                    self._watch.blame(address, worker.lacking(answer))
            if answers and len(self._watch.faults) == sent.faults:
                raise
            return None
        if reply.fault:
            self._watch.blame(reply.address, reply.fault)
            return None
        self._watch.progressed(reply.address)
        self._peak = max(self._peak, reply.peak_memory)
        return reply

    def _on_each(self, addresses: list[str], *call: Any) -> dict[str, Any]:
        """Each worker's result or exception, or nothing unless all answer soon."""
        if not addresses:  # Dask would take that for all.
            return {}
        run = partial(self._client.run, pickle.loads, worker.sealed(*call), workers=addresses)
        with suppress(OSError, futures.CancelledError):
            return within(2, partial(run, on_error="return"), self._watch.check_connection)
        return {}

    def release(self, job: Job) -> None:
        worker.forget(job.session)
        if not self._local:
            with suppress(JobError, OSError):  # The job is done, whatever has become of the cluster.
                job.work.remove("checks")
                self._watch.check_connection()
                used = self._watch.passed - self._watch.hindered.keys()
                self._on_each(list(used), worker.forget, job.session)

    def peak_memory(self) -> int:
        return self._peak
