"""Jobs whose input and run are on MinIO."""

import json
import sys
import time

import numpy as np
import pandas as pd
import pytest
import zarr

from tests.integration.services import BUCKET, ROOT, SECRET, Minio, free_port, until


@pytest.fixture
def s3(tmp_path):
    with Minio(tmp_path) as server:
        yield server


def test_a_job_survives_a_kill_and_an_outage(s3, start, long_job):
    fs, run = s3.filesystem(), f"{BUCKET}/run"
    fs.put(str(long_job.input), f"{BUCKET}/in.zarr", recursive=True)
    words = ["mwee-dask", "submit", f"s3://{BUCKET}/in.zarr", *long_job.options, "--out", f"s3://{run}"]
    words += ["--workers", "1"]

    def solved():
        return len(fs.glob(f"{run}/work/*/solve/*.npz"))

    def state():
        return json.loads(start("mwee-dask", "status", f"s3://{run}", "--json", env=s3.env).ends_with(0))[
            "state"
        ]

    first = start(*words, env=s3.env)
    until(lambda: first.poll() is not None or solved())
    first.send_signal(19)  # Holds the job where it is, while others look at it.
    assert state() == "running"
    assert "another submit" in start(*words, env=s3.env).ends_with(1)
    first.stop()
    assert state() == "stopped"

    before = solved()
    second = start(*words, env=s3.env)
    until(lambda: second.poll() is not None or solved() > before)
    s3.process.stop()
    time.sleep(5)
    assert second.poll() is None, second.said
    with s3:
        assert "trying again" in second.ends_with(0)
        assert long_job.agrees_with(run, fs)["blocks"]["reused"] >= before
        assert state() == "finished"
        assert SECRET not in first.said + second.said
        assert not any(
            SECRET.encode() in content for content in fs.cat(run, recursive=True, on_error="omit").values()
        )


def test_the_example_job(s3, start, demo):
    said = start("mwee-dask", "submit", ROOT / "jobs/s3.toml", env=s3.env).ends_with(0)
    assert "Unclosed" not in said
    assert "Warning" not in said
    demo.agrees_with(f"{BUCKET}/runs/demo.zarr", s3.filesystem())
    start(
        "mwee-dask", "export", f"s3://{BUCKET}/runs/demo.zarr", "--out", "labels.csv", env=s3.env
    ).ends_with(0)


@pytest.mark.parametrize(
    ("bucket", "changes", "cause"),
    [
        (BUCKET, {"AWS_SECRET_ACCESS_KEY": "another-dummy"}, "the secret key is wrong"),
        (BUCKET, {"AWS_ACCESS_KEY_ID": "nobody"}, "does not know the access key"),
        (BUCKET, {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials"),
        ("mistyped", {}, "the bucket does not exist"),
    ],
)
def test_a_wrong_setup_is_named(s3, start, tmp_path, bucket, changes, cause):
    np.save(tmp_path / "in.npy", np.eye(20))
    env = s3.env | changes | {"HOME": str(tmp_path)}
    for places in (["in.npy", "--out", f"s3://{bucket}/run"], [f"s3://{bucket}/in.zarr", "--out", "run"]):
        [line] = start("mwee-dask", "submit", *places, "--clusters", "2", env=env).ends_with(2).splitlines()
        assert cause in line
        assert "another-dummy" not in line
    assert s3.filesystem().ls("") == [BUCKET]


def test_files_on_s3_and_secrets_in_the_configuration(s3, start, tmp_path):
    """What tasks are given must not hold a secret, even one that fsspec takes from its own settings."""
    rows = np.random.default_rng(0).random((40, 6))
    np.save(tmp_path / "in.npy", rows)
    zarr.create_array(tmp_path / "in.zarr", data=rows)
    pd.DataFrame(rows, columns=list("abcdef")).to_parquet(tmp_path / "in.parquet")
    for name in ("in.npy", "in.zarr", "in.parquet"):
        s3.filesystem().put(str(tmp_path / name), f"{BUCKET}/{name}", recursive=True)
    program = f"""
import pickle, numpy
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.stores import open_store
for kind in ("npy", "zarr", "parquet"):
    data = open_input("s3://{BUCKET}/in." + kind, ReadOptions())
    samples = data.direct or data.copy_to(open_store("s3://{BUCKET}/" + kind, read_only=False), print)
    sent = pickle.dumps(samples)
    assert b"{SECRET}" not in sent
    numpy.testing.assert_allclose(pickle.loads(sent).read(3, 40), numpy.load("in.npy")[3:], rtol=1e-6)
"""
    env = s3.env | {"FSSPEC_S3_KEY": s3.env["AWS_ACCESS_KEY_ID"], "FSSPEC_S3_SECRET": SECRET}
    start(sys.executable, "-c", program, env=env).ends_with(0)


@pytest.mark.parametrize("name", ["run*", "run?", "run[12]"])
def test_a_runs_name_is_no_pattern(s3, start, tmp_path, name):
    np.savez_compressed(tmp_path / "in.npz", np.random.default_rng(0).random((40, 6)))
    program = f"""
import pytest
from mwee_dask.frontends.cli import main
from mwee_dask.storage.stores import filesystem
def command(*words):
    with pytest.raises(SystemExit, match="0"):
        main(list(words))
fs, bucket = filesystem("s3://{BUCKET}")
submit = "submit", "in.npz", "--clusters", "2", "--noise", "none", "--loss", "squared", "--force"
stages = []
for run in ("run1", "{name}"):
    for alpha in "89":
        command(*submit, "--alpha", alpha, "--out", f"s3://{BUCKET}/{{run}}")
        command("export", f"s3://{BUCKET}/{{run}}", "--out", f"s3://{BUCKET}/{{run}}.csv")
    stages.append(fs.find(bucket, detail=True))
assert stages[0].items() <= stages[1].items() and len(stages[1]) == 2 * len(stages[0])
"""
    start(sys.executable, "-c", program, env=s3.env).ends_with(0)


def test_a_refused_delete_raises(s3, start):
    """Anybody may list and read this bucket, and delete only under ``free``."""
    fs = s3.filesystem()
    fs.pipe({f"{BUCKET}/run/free/a": b"x", f"{BUCKET}/run/kept/a": b"x"})
    rights = {
        "s3:ListBucket": BUCKET,
        "s3:GetObject": f"{BUCKET}/*",
        "s3:DeleteObject": f"{BUCKET}/run/free/*",
    }
    rules = [
        {"Effect": "Allow", "Principal": "*", "Action": action, "Resource": f"arn:aws:s3:::{place}"}
        for action, place in rights.items()
    ]
    fs.call_s3(
        "put_bucket_policy", Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": rules})
    )
    program = f"""
import pytest
from mwee_dask.storage.records import Folder
with pytest.raises(PermissionError, match="run/kept/a"):
    Folder("s3://{BUCKET}/run").remove()
"""
    start(sys.executable, "-c", program, env=s3.env | {"FSSPEC_S3_ANON": "true"}).ends_with(0)
    assert fs.find(BUCKET) == [f"{BUCKET}/run/kept/a"]


def test_a_listing_outlasts_an_outage(s3, start, tmp_path):
    s3.filesystem().pipe_file(f"{BUCKET}/run/a", b"x")
    program = f"""
import os, time
from mwee_dask.storage.records import Folder
folder = Folder("s3://{BUCKET}/run")
print("before", folder.names(), flush=True)
while not os.path.exists("down"):
    time.sleep(0.05)
print("after", folder.names())
"""
    child = start(sys.executable, "-c", program, env=s3.env)
    until(lambda: child.poll() is not None or "before" in child.said)
    s3.process.stop()
    (tmp_path / "down").touch()
    until(lambda: child.poll() is not None or "trying again" in child.said)
    with s3:
        assert "after ['a']" in child.ends_with(0)


def test_only_one_contender_creates_a_lock(s3, start):
    program = f"""
import pytest
from mwee_dask.storage.stores import filesystem
fs, path = filesystem("s3://{BUCKET}/lock/1")
fs.pipe_file(path, b"first", mode="create")
with pytest.raises(FileExistsError):
    fs.pipe_file(path, b"second", mode="create")
"""
    start(sys.executable, "-c", program, env=s3.env).ends_with(0)
    assert s3.filesystem().cat_file(f"{BUCKET}/lock/1") == b"first"


def test_a_server_that_stays_down_is_named(s3, start):
    program = """
from mwee_dask.frontends.cli import main
from mwee_dask.storage import s3
s3.PATIENCE_SECONDS = 1
main()
"""
    env = s3.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    said = start(sys.executable, "-c", program, "status", f"s3://{BUCKET}/run", env=env).ends_with(1)
    assert "has not answered for 1 s" in said.splitlines()[-1]
