"""``python staged.py PLACE ARGUMENT...`` runs the command in small blocks, and holds it at one place.

PLACE is a stage, which is held after its first task, or the name of a member that is about to be published.
There it prints "held", and waits for a signal.
"""

import sys
import time
from contextlib import contextmanager
from dataclasses import replace


def small_blocks(grid_of):
    """Four blocks and three files of atoms for 240 samples, as a large input has many."""
    return lambda *arguments: replace(grid_of(*arguments), block_rows=60, piece_rows=100)


def _hold():
    print("held", flush=True)
    time.sleep(120)


def _main(place, *arguments):
    from mwee_dask.frontends.cli import main
    from mwee_dask.frontends.terminal import TerminalProgress
    from mwee_dask.job.planning.grid import Grid
    from mwee_dask.storage.result import Staging

    @contextmanager
    def bar(_, name, total):
        yield lambda done: name == place and _hold()

    def move(self, name, target, usual=Staging._move):
        if name == place:
            _hold()
        usual(self, name, target)

    Grid.of, TerminalProgress.bar, Staging._move = small_blocks(Grid.of), bar, move
    main(list(arguments))


if __name__ == "__main__":
    _main(*sys.argv[1:])
