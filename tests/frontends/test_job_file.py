"""Job files."""

from pathlib import Path

import numpy as np
import pytest

from mwee_dask.frontends import cli
from mwee_dask.frontends.job_file import read_job_file

PLAIN = 'input = "data.zarr"\nout = "run.zarr"\nclusters = 3\nnoise = "none"\nloss = "squared"\nalpha = 8\n'
GENERATED = PLAIN.replace("data.zarr", "made/data.zarr") + 'array = "samples"\ntruth = "labels"\n'
RECIPE = "[generate]\nsamples = 120\nshape = 32\nsubspaces = 3\ndimension = 3\n"


def submit(job, text, *more):
    (job.folder / "job.toml").write_text(text, encoding="utf-8")
    return job.command("submit", job.folder / "job.toml", *more)


def test_paths_are_relative_to_the_file_and_options_override_it(job):
    np.save(job.folder / "truth.npy", job.classes)
    text = "\ufeff" + PLAIN + 'truth = "truth.npy"\nnoise-maps = true\nseed = 4\naffine = true\n'
    result = submit(job, text, "--json", "--seed", 0, "--no-affine").json
    assert (result["run"], result["scores"]["accuracy"]) == (str(job.out), 1)
    assert [result["settings"][name] for name in ("seed", "noise_maps", "affine")] == [0, True, False]
    assert job.submit("--json").json["blocks"]["reused"] == 4


def test_a_typed_cluster_replaces_the_files(job):
    text = PLAIN + '[cluster]\nscheduler_file = "scheduler.json"\n'
    assert submit(job, text, "--workers", 3, "--dry-run", "--json").json["workers"] == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("clustres = 3", "unknown key clustres; did you mean clusters?"),
        ("[options]\nseed = 1", "unknown key options"),
        ("[cluster]\nworker = 1", "did you mean workers?"),
        ("[generate]\nsample = 1", "did you mean samples?"),
        ('[generate]\nout = "x"', "unknown key out"),
        ("seed = 1.5", "seed: '1.5' is not a valid integer"),
        ('method = "magic"', "method: 'magic' is not one of"),
        ('force = "perhaps"', "force:"),
        ("layout = {height = 6}", "layout needs a plain value"),
        ("dry_run = true\ndry-run = false", "given twice"),
        ("seed = ", "line 7"),
    ],
)
def test_a_wrong_key_or_value(job, line, cause):
    message = submit(job, f"{PLAIN}{line}\n").refusal()
    assert "job.toml" in message and cause in message
    assert not job.out.exists()


def test_data_is_generated_only_for_a_job_that_will_run(job):
    assert submit(job, GENERATED + RECIPE, "--dry-run", "--json").json["dictionary"]["atoms"] == 120
    assert "121 clusters" in submit(job, GENERATED + RECIPE, "--clusters", 121).refusal()
    assert "--memory-limit" in submit(job, GENERATED + RECIPE, "--memory-limit", "50MB").refusal()
    assert not (job.folder / "made").exists()
    first, second = (submit(job, GENERATED + RECIPE, "--json").json for _ in range(2))
    assert first["scores"] == second["scores"] is not None
    assert second["blocks"]["reused"] == second["blocks"]["total"]
    assert "--force" in submit(job, GENERATED + RECIPE + "seed = 1\n").last_line


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("jobs/*.toml")), ids=lambda p: p.name)
def test_the_shipped_job_files_are_valid(path):
    assert {"input", "out", "clusters"} <= read_job_file(path, cli.submit, cli.generate).keys()


def test_a_job_file_at_a_url_is_refused_without_its_password(command):
    refusal = command("submit", "memory://user:secret@folder/job.toml").refusal()
    assert "must be local" in refusal and "secret" not in refusal
