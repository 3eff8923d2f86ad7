"""Start these tests with tests/integration/run, which gives them a network of their own."""

import fcntl
import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

from tests.integration.services import ROOT, Process, call

if not os.environ.get("MWEE_DASK_ISOLATED"):
    pytest.exit("start the integration tests with tests/integration/run", 2)
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "*", "no_proxy": "*"}


@dataclass
class Reference:
    """A job, and the labels that it gave on local disk with no cluster."""

    input: Path
    options: list[str]
    run: Path

    def agrees_with(self, run, fs=None):
        if fs:
            fs.get(run, str(run := Path(tempfile.mkdtemp(), "run")), recursive=True)
        group = zarr.open_group(run, mode="r")
        np.testing.assert_array_equal(group["labels"][:], zarr.open_group(self.run, mode="r")["labels"][:])
        return dict(group.attrs)


@contextmanager
def shared(name):
    """A folder that all of pytest's processes use, one at a time. ``run`` removes it."""
    folder = Path(tempfile.gettempdir(), name)
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@pytest.fixture(scope="session")
def long_job():
    """Enough blocks, of a second or two each, to be interrupted half way."""
    options = ["--array", "samples", "--clusters", "5", "--noise", "ipid-scaled", "--loss", "welsch"]
    options += ["--alpha", "5", "--no-progress"]
    with shared("long") as folder:
        if not (folder / "run/labels").exists():
            call("mwee-dask", "generate", folder / "in.zarr", "--samples", "10000", "--shape", "96x84")
            call("mwee-dask", "submit", folder / "in.zarr", *options, "--out", folder / "run")
    return Reference(folder / "in.zarr", options, folder / "run")


@pytest.fixture(scope="session")
def demo():
    """The example jobs differ from this one only in where things are."""
    with shared("demo") as folder:
        if not (folder / "run/labels").exists():
            shutil.copytree(ROOT / "jobs", folder / "jobs", dirs_exist_ok=True)
            call("mwee-dask", "submit", folder / "jobs/demo.toml", "--out", folder / "run")
    return Reference(folder / "data/demo.zarr", [], folder / "run")


@pytest.fixture
def start(tmp_path):
    """Start a process that ends with the test."""
    with ExitStack() as stack:
        yield lambda *words, env=None: stack.enter_context(Process(tmp_path, *words, env=env))
