"""Small generated data, and ways to run the command on it."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import zarr

from mwee_dask.frontends.cli import main
from tests.job.runs.staged import small_blocks

# A shell makes its background jobs ignore Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refusal(self):
        """The one line of a command that was refused before any work."""
        assert (self.status, self.out) == (2, ""), self.err
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        assert "None" not in self.err
        return self.err

    @property
    def last_line(self):
        return self.err.splitlines()[-1]


@pytest.fixture
def command(capsys):
    """Run ``mwee-dask`` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ended(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def process():
    """Start Python with these arguments. What is still running after the test is killed."""
    started = []

    def start(*arguments):
        words = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for child in started:
        child.kill()
        child.wait()
        child.stdout.close()
        child.stderr.close()


@dataclass
class Job:
    """A quick job on three subspaces, in ``folder``."""

    folder: object
    samples: np.ndarray
    classes: np.ndarray
    command: object

    @property
    def input(self):
        return self.folder / "data.zarr"

    @property
    def out(self):
        return self.folder / "run.zarr"

    def store(self, samples, name="data.zarr", **options):
        options = {"chunks": (60, samples.shape[1]), "overwrite": True} | options
        zarr.create_array(self.folder / name, data=samples, **options)
        return self.folder / name

    def words(self, *more, input=None):
        """Later options win. The method is pinned, so that no pilot runs."""
        pinned = ["--noise", "none", "--loss", "squared", "--alpha", "8", "--no-progress"]
        return ["submit", input or self.input, "--out", self.out, "--clusters", "3", *pinned, *more]

    def submit(self, *more, input=None):
        return self.command(*self.words(*more, input=input))

    def status(self):
        return self.command("status", self.out, "--json").json

    def labels(self, run=None):
        """As plain zarr reads them."""
        return zarr.open_group(run or self.out, mode="r")["labels"][:]

    def files(self, folder=None):
        folder = folder or self.folder
        return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture
def job(tmp_path, command, monkeypatch):
    from mwee_dask.job.planning.grid import Grid

    rng = np.random.default_rng(0)
    classes, bases = rng.integers(3, size=240), rng.standard_normal((3, 4, 24))
    samples = np.einsum("nd,ndf->nf", rng.standard_normal((240, 4)), bases[classes])
    samples = (samples + 0.02 * rng.standard_normal(samples.shape)).astype(np.float32)
    monkeypatch.setattr(Grid, "of", small_blocks(Grid.of))
    made = Job(tmp_path, samples, classes, command)
    made.store(samples)
    return made
