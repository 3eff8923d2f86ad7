"""What a stage needs on the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mwee_dask.job.clusters.executor import Executor, Item, Result
from mwee_dask.job.context import Job
from mwee_dask.job.progress import Progress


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

    def stage(self, name: str, task: Callable[[Job, Item], Result], items: Sequence[Item]) -> list[Result]:
        with self.progress.stage(name, len(items)) as advance:
            return self.map(task, items, advance)
