"""Installed outside the checkout, the package runs a job. Set MWEE_TEST_INSTALL=1: it downloads packages."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mwee_dask

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    not os.environ.get("MWEE_TEST_INSTALL"), reason="MWEE_TEST_INSTALL is not set"
)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(tmp_path, source):
    def run(*words):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        ended = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    run(sys.executable, "-m", "venv", "venv")
    programs, package = tmp_path / "venv/bin", f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
        (package,) = tmp_path.glob("dist/*.whl")
    run(programs / "pip", "install", "--no-compile", package)
    assert str(tmp_path) in run(programs / "python", "-c", "import mwee_dask; print(mwee_dask.__file__)")
    if source == "wheel":
        assert mwee_dask.__version__ in run(programs / "mwee-dask", "--version")

    (tmp_path / "jobs").mkdir()
    shutil.copy(CHECKOUT / "jobs/demo.toml", tmp_path / "jobs")
    result = json.loads(run(programs / "mwee-dask", "submit", "jobs/demo.toml", "--workers", "1", "--json"))
    assert result["scores"]["accuracy"] > 0.95
    run(programs / "mwee-dask", "report", result["run"], "--out", "report.html")
    run(programs / "mwee-dask", "export", result["run"], "--out", "labels.csv")
    shutil.rmtree(tmp_path / "venv")
