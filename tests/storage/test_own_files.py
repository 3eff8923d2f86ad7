"""Only what we wrote is ever removed."""

import numpy as np
import pytest
import zarr

import mwee_dask
from mwee_dask.storage.records import Folder
from mwee_dask.storage.run_folder import RunFolder


def plant(folder):
    """Users' files in every folder, some with names like ours."""
    names = ("notes.txt", "mine.npz", "mine/0.npz", "mine/c/0", "film.partial")
    folders = [folder, *(path for path in folder.rglob("*") if path.is_dir())]
    planted = [home / name for home in folders for name in names]
    for path in planted:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return planted


@pytest.mark.parametrize("more", [[], ["--clusters", 2], ["--alpha", 12, "--force"]])
def test_a_submit_keeps_the_users_files_and_attributes(job, more):
    job.submit("--noise-maps")
    planted = plant(job.out)
    zarr.open_group(job.out, mode="r+").attrs["note"] = "mine"
    assert job.status()["tasks"]["solve"] == {"stored": 4, "total": 4}
    result = job.submit(*more, "--json").json
    assert [path for path in planted if not path.exists()] == []
    assert zarr.open_group(job.out, mode="r").attrs["note"] == "mine"
    assert np.bincount(mwee_dask.load(job.out).labels).tolist() == result["cluster_sizes"]
    assert (
        len(list(job.out.glob("work/*/solve/0.npz"))) == 1 and not (job.out / "noise_map/zarr.json").exists()
    )


def test_a_users_array_with_a_members_name_is_kept(job):
    job.submit()
    zarr.create_array(job.out, name="noise_map", data=np.arange(5))
    assert job.submit("--clusters", 2).status == 0
    ended = job.submit("--noise-maps")
    assert ended.status == 2 and "noise_map was not written by mwee-dask" in ended.last_line
    assert zarr.open_array(job.out / "noise_map", mode="r")[:].tolist() == list(range(5))
    assert set(mwee_dask.load(job.out).labels) == {0, 1}


def test_all_that_a_job_writes_is_known_as_ours(job):
    """A working file whose name is not listed in ``own_files`` would stay for ever."""
    np.savez_compressed(path := job.folder / "data.npz", samples=job.samples, classes=job.classes)
    for alpha in (8, 12):
        more = (
            "--array",
            "samples",
            "--truth",
            "classes",
            "--noise-maps",
            "--dictionary",
            90,
            "--noise",
            "auto",
        )
        assert job.submit(*more, "--alpha", alpha, "--force", input=path).status == 0
    (folder,) = (path for path in job.out.glob("work/*") if path.is_dir() and path.name != "lock")
    assert not any((folder / name).exists() for name in ("input", "result", "pool", "pilot.npz", "checks"))
    Folder(str(folder)).write(f"solve/0.npz.{'a' * 32}.partial", b"")
    RunFolder(str(job.out)).root.remove()
    assert not job.out.exists()


def test_generate_keeps_the_users_files_arrays_and_attributes(command, tmp_path):
    out = tmp_path / "data.zarr"
    assert command("generate", out, "--samples", 50, "--shape", 8).status == 0
    planted = plant(out)
    zarr.create_array(out, name="weights", data=np.arange(5))
    zarr.open_group(out, mode="r+").attrs["note"] = "mine"
    assert command("generate", out, "--samples", 30, "--shape", "4x4").status == 0
    assert [path for path in planted if not path.exists()] == []
    group = zarr.open_group(out, mode="r")
    assert (group["samples"][:].shape, group["weights"][4], group.attrs["note"]) == ((30, 4, 4), 4, "mine")
