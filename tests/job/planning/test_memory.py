"""A real worker's peak stays within the plan's projection, and the projection is no wild guess."""

import json

import pytest

from mwee_dask.job.progress import Progress
from mwee_dask.job.synthetic import Recipe, generate

#: The command line, with workers that load their libraries themselves, as those of a cluster do.
#: The projection is for these. A fork is charged only for the library pages that it touches.
STANDING_ALONE = """
from mwee_dask.job.clusters import processes
processes.start_method = lambda: "spawn"
from mwee_dask.frontends.cli import main
main()
"""


@pytest.mark.parametrize(
    ("recipe", "options", "streamed"),
    [
        (Recipe(1800, "128x128", 4, 4), ["--memory-limit=500MB", "--dictionary=full"], True),
        (Recipe(4000, "96x84", 4, 4), ["--memory-limit=1.5GB", "--dictionary=300"], False),
        (Recipe(50_000, "32", 4, 4), ["--memory-limit=500MB", "--dictionary=300"], False),
    ],
    ids=["streamed", "wide exemplars", "narrow exemplars"],
)
def test_the_measured_peak_is_within_the_projection(recipe, options, streamed, tmp_path, command, process):
    generate(str(tmp_path / "small"), Recipe(600, recipe.shape, 4, 4), Progress())
    generate(str(tmp_path / "data"), recipe, Progress())
    job = ["--array=samples", "--truth=labels", "--clusters=4", "--json", "--dictionary=100"]
    # Compiling, which happens once after installing, is not part of the projection.
    assert command("submit", tmp_path / "small", *job, "--out", tmp_path / "warm").status == 0

    job = ["submit", tmp_path / "data", *job, "--workers=1", *options]
    plan = command(*job, "--out", tmp_path / "run", "--dry-run").json
    assert plan["dictionary"]["streamed"] == streamed

    def peak(name, *program):
        output, errors = process(*program, *job, "--out", tmp_path / name).communicate(timeout=300)
        assert output, errors
        assert json.loads(output)["scores"]["accuracy"] > 0.99
        return json.loads(output)["peak_memory"]["worker"]

    projected = plan["memory"]["projected_peak"]
    assert 0.6 * projected < peak("alone", "-c", STANDING_ALONE) <= projected
    assert peak("usual", "-m", "mwee_dask") <= projected
