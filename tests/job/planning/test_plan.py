"""``--dry-run``, and jobs that cannot fit."""

import os
import re
from dataclasses import replace

import numpy as np

from mwee_dask.job.clusters.executor import Threads
from mwee_dask.job.planning.grid import Grid


def tasks(plan):
    return {stage["name"]: (stage["tasks"], stage["stored"]) for stage in plan["stages"]}


def test_a_dry_run_prints_the_plan_and_writes_nothing(job):
    before = job.files()
    ended = job.submit("--dry-run", "--workers", 2, "--memory-limit", "1GB")
    assert ended.status == 0 and "240 samples of 24 features" in ended.err
    for line in (
        r"solve +4 +0",
        "dictionary: full, 240 samples",
        "workers: 2",
        "of 1.00GB",
        "storage: about",
    ):
        assert re.search(line, ended.out)
    assert job.submit("--dry-run", "--dictionary", 90, "--json").json["dictionary"]["kind"] == "exemplars"
    assert job.files() == before


def test_the_plan_says_what_would_be_reused(job):
    job.submit()
    next(job.out.glob("work/*/solve/2.npz")).unlink()
    before = job.files()
    found = tasks(job.submit("--dry-run", "--clusters", 2, "--json").json)
    assert (found["survey"], found["dictionary"], found["solve"]) == ((4, 4), (3, 3), (4, 3))
    assert "different run" in job.submit("--dry-run", "--seed", 1).refusal()
    assert tasks(job.submit("--dry-run", "--seed", 1, "--force", "--json").json)["solve"] == (4, 0)
    os.utime(job.input / "c/0/0", (0, 0))
    assert "reused only if" in job.submit("--dry-run").out
    assert job.files() == before


def test_the_plan_counts_storage(job):
    np.savez_compressed(path := job.folder / "data.npz", job.samples)
    plan = job.submit("--dry-run", "--json", input=path).json
    assert "copy" in tasks(plan) and plan["storage"]["temporary"] == job.samples.nbytes
    job.submit(input=path)
    stored = sum(len(content) for content in job.files(job.out).values() if content)
    assert stored / 2 < plan["storage"]["kept"] < stored * 2


def test_a_job_that_cannot_fit_is_refused_with_a_remedy_that_works(job):
    message = job.submit("--workers", 1, "--memory-limit", "100MB").refusal()
    assert "100MB" in message and not job.out.exists()
    remedy = re.search(r"raise --memory-limit to ([\d.]+[MG]B)", message)[1]
    plan = job.submit("--workers", 1, "--memory-limit", remedy, "--dry-run", "--json").json
    assert plan["memory"]["projected_peak"] < plan["memory"]["limit"]


def test_the_plan_counts_the_tasks_that_are_run(job, monkeypatch):
    of, run, counts = Grid.of, Threads.run, {}

    def counted(executor, task, job, items):
        counts[task.__name__.removesuffix("_block")] = len(items)
        return run(executor, task, job, items)

    monkeypatch.setattr(Grid, "of", lambda *arguments: replace(of(*arguments), block_rows=4))
    monkeypatch.setattr(Threads, "run", counted)
    plan = job.submit("--dry-run", "--json", "--threads", 2).json
    assert job.submit("--threads", 2).status == 0
    for stage in ("survey", "solve", "assign"):
        assert counts[stage] == tasks(plan)[stage][0] < plan["blocks"] / 2


def test_a_million_images_take_few_tasks(job):
    path = job.folder / "large.toml"
    path.write_text(
        'input = "large.zarr"\narray = "samples"\n[generate]\nsamples = 1000000\nshape = "96x84"\n'
    )
    plan = job.submit("--dry-run", "--json", "--workers", 2, "--memory-limit", "1.5GB", input=path).json
    assert (
        100 < sum(stage["tasks"] for stage in plan["stages"]) < plan["blocks"]
    )  # A third of one for each stage.
