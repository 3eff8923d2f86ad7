"""How a job tells a front end what it is doing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Times the stages and shows nothing. Front ends override ``say`` and ``bar``."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        #: Called with each stage's name as it starts.
        self.on_stage: Callable[[str], None] = lambda name: None

    def say(self, text: str) -> None:
        """One line for the user."""

    @contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with each amount of work done, out of ``total``."""
        yield lambda done: None

    @contextmanager
    def stage(self, name: str, total: int = 1) -> Iterator[Callable[[int], None]]:
        self.on_stage(name)
        start = time.perf_counter()
        with self.bar(name, total) as advance:
            yield advance
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
