"""What a stage needs on the driver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mwee_dask.job.clusters.executor import Executor, Item, Result
from mwee_dask.job.context import Job
from mwee_dask.job.planning.tasks import fused
from mwee_dask.job.progress import Progress


class _Fused:
    """A task that does several items of another."""

    def __init__(self, task: Callable) -> None:
        self._task, self.__name__ = task, task.__name__

    def __call__(self, job: Job, items: Sequence) -> list:
        return [self._task(job, item) for item in items]


@dataclass(frozen=True)
class Driver:
    job: Job
    executor: Executor
    progress: Progress

    def map(
        self,
        task: Callable[[Job, Item], Result],
        items: Sequence[Item],
        advance: Callable[[int], None] | None = None,
    ) -> list[Result]:
        """The task's results in the items' order. Items must be distinct."""
        results = {}
        for item, result in self.executor.run(task, self.job, items):
            results[item] = result
            if advance:
                advance(1)
        return [results[item] for item in items]

    def stream(
        self, name: str, task: Callable[[Job, Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """A whole stage with an item for each block: the items with their results, as they finish."""
        with self.progress.stage(name, len(items)) as advance:
            parts = fused(name, items, self.executor.workers())
            for part, results in self.executor.run(_Fused(task), self.job, parts):
                yield from zip(part, results, strict=True)
                advance(len(part))

    def stage(self, name: str, task: Callable[[Job, Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results of `stream` in the items' order. Items must be distinct."""
        results = dict(self.stream(name, task, items))
        return [results[item] for item in items]
