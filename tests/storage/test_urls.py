"""A URL's secrets reach its server, and nothing else."""

import base64
import logging
import pickle
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mwee_dask
from mwee_dask.errors import InputError, JobError, redacted
from mwee_dask.storage import urls
from mwee_dask.storage.read_options import ReadOptions
from mwee_dask.storage.readers import open_input
from mwee_dask.storage.records import Folder
from mwee_dask.storage.stores import absolute, open_store

SECRET = "hush4hush"
QUERY = f"v=1&anything={SECRET}%2B%2F%3D"
SECRETS = st.from_regex(r"[A-Za-z0-9]{12}[A-Za-z0-9+=%_.~-]{8}[a-z]", fullmatch=True)


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        user = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if "broken" in self.path:
            return self.send_error(500)
        if "loop" in self.path:
            self.send_response(302)
            self.send_header("Location", f"/loop.npy?{QUERY}")
            return self.end_headers()
        if self.path.endswith(f"?{QUERY}") or SECRET.encode() in user:
            return super().send_head()
        return self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    monkeypatch.setattr(urls, "_hidden", {})


@pytest.fixture(
    params=[f"{SECRET}@{{}}", f"me:{SECRET}@{{}}", f"{{}}?{QUERY}"], ids=["user", "password", "query"]
)
def url_of(request, tmp_path):
    """The URL, with its secret, of a file in ``tmp_path``."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda name: "http://" + request.param.format(f"127.0.0.1:{server.server_port}/{name}")
        server.shutdown()


@pytest.mark.parametrize("name", ["data.zarr", "data.csv"])
def test_a_job_reads_with_the_secret_and_keeps_none_of_it(job, url_of, caplog, name):
    caplog.set_level(logging.DEBUG, "fsspec.http")
    np.savetxt(job.folder / "data.csv", job.samples, delimiter=",")
    np.savetxt(job.folder / "classes.csv", job.classes, "%d")
    ended = job.submit("--json", "--truth", url_of("classes.csv"), input=url_of(name))
    assert ended.json["scores"]["accuracy"] > 0.95
    said = [ended, job.command("status", job.out, "--json"), job.command("inspect", url_of(name))]
    said.append(job.command("report", job.out, "--out", job.folder / "report.html"))
    assert [ended.status for ended in said] == [0] * 4
    assert SECRET not in f"{said}{caplog.text}{job.files()}"


def test_other_processes_get_a_copy_and_no_secret(job, url_of):
    assert open_input(url_of("data.zarr"), ReadOptions()).direct is None
    assert SECRET.encode() not in pickle.dumps(open_store(url_of("data.zarr"), read_only=True))


def test_a_run_is_loaded_with_a_secret(job, url_of):
    job.submit()
    run = mwee_dask.load(url_of("run.zarr"))
    assert np.array_equal(run.labels, job.labels()) and SECRET not in repr(run)


@pytest.mark.parametrize("name", ["absent.npy", "broken.npy", "loop.npy"])
def test_failures_do_not_repeat_the_secret(job, url_of, name):
    for ended in (
        job.submit(input=url_of(name)),
        job.submit("--truth", url_of(name)),
        job.command("status", url_of(name)),
    ):
        assert ended.status and name in ended.err and SECRET not in ended.err
    with pytest.raises(OSError) as caught:
        Folder(absolute(url_of(name))).read("part")
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@settings(derandomize=True, max_examples=50)
@given(SECRETS, st.sampled_from(["{}@h/x", "me:{}@h:80/x", "me@work:{}@h/x", "h/x?{}", "h/x?a=/b&c={}"]))
def test_secrets_are_taken_off_and_put_back(secret, form):
    url = "https://" + form.format(secret)
    assert secret not in absolute(url) and absolute(absolute(url)) == absolute(url)
    assert urls.revealed(absolute(url)) == url
    assert not urls.has_credentials(absolute(url) + "y")
    for kind in (InputError, JobError):
        assert (
            str(kind(f"cannot read '{url}': gone"))
            == f"cannot read '{absolute(url).partition('#')[0]}': gone"
        )


def test_urls_that_differ_only_in_their_queries_stay_apart():
    first, second = (absolute(f"https://host/get?id={number}") for number in "12")
    assert urls.revealed(f"{first}/a") == "https://host/get/a?id=1"
    assert urls.revealed(f"{second}/a") == "https://host/get/a?id=2"
    assert urls.query_digest(first) != urls.query_digest(second)


@settings(derandomize=True, max_examples=50)
@given(
    SECRETS,
    st.sampled_from(
        [
            "s3://name:a/{}@bucket/x",
            "s3://{}@bucket/x",
            "https://me:a{}?b@host/x",
            "az://c/x?any={}",
            "zip://x::https://{}@host/a.zip",
        ]
    ),
)
def test_a_secret_that_cannot_be_used_is_refused_without_repeating_it(secret, url):
    with pytest.raises(InputError, match="in the environment") as refusal:
        absolute(url.format(secret))
    assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    ["abfs://box@account/x", "http://host:80/me@home/x", "s3://bucket/part-?.npy", "s3://b/a?/day=1/*.npy"],
)
def test_other_urls_pass(url):
    assert absolute(url) == redacted(url) == url
