"""A real worker's peak stays within the plan's projection, and the projection is no wild guess."""

import json

import pytest

from mwee_dask.job.progress import Progress
from mwee_dask.job.synthetic import Recipe, generate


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

    job = ["submit", tmp_path / "data", *job, "--out", tmp_path / "run", "--workers=1", *options]
    plan = command(*job, "--dry-run").json
    output, errors = process("-m", "mwee_dask", *job).communicate(timeout=300)
    assert output, errors
    result, projected = json.loads(output), plan["memory"]["projected_peak"]
    assert plan["dictionary"]["streamed"] == streamed and result["scores"]["accuracy"] > 0.99
    assert 0.6 * projected < result["peak_memory"]["worker"] <= projected
