"""Real services and commands as processes, for the integration tests and the S3 benchmark."""

import os
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
BUCKET, SECRET = "mwee", "dummy-secret-for-tests"


def until(condition, seconds=90):
    """Wait for the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.1)
    return value


def call(*words, timeout=120, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Process(subprocess.Popen):
    """Its output goes to a file in ``folder``. Leaving a ``with`` block kills it and its descendants."""

    def __init__(self, folder, *words, env=None):
        self.log = Path(folder, f"{uuid.uuid4().hex}.log")
        with self.log.open("w") as file:
            words, env = list(map(str, words)), os.environ | (env or {})
            super().__init__(words, stdout=file, stderr=file, cwd=folder, env=env)

    @property
    def said(self):
        return self.log.read_text()

    def ends_with(self, status, seconds=150):
        with suppress(subprocess.TimeoutExpired):
            self.wait(seconds)
        assert self.returncode == status, self.said
        return self.said

    def stop(self):
        if self.poll() is None:
            for process in [self, *psutil.Process(self.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()

    def __exit__(self, *_):
        self.stop()


class Minio:
    """An S3 server with one bucket. ``env`` lets a client use it and nothing else."""

    def __init__(self, folder, host="127.0.0.1", port=None):
        self.folder, self.host, self.port = Path(folder), host, port or free_port()
        (self.folder / "objects" / BUCKET).mkdir(parents=True)
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{host}:{self.port}",
            "AWS_ACCESS_KEY_ID": "mwee-dask",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "*",
            "no_proxy": "*",
        }

    def __enter__(self):
        env = {"MINIO_ROOT_USER": "mwee-dask", "MINIO_ROOT_PASSWORD": SECRET}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_PROMETHEUS_AUTH_TYPE": "public"}
        words = ["--address", f"{self.host}:{self.port}", "--certs-dir", "certificates"]
        self.process = Process(self.folder, "minio", "server", "objects", *words, env=env)
        until(lambda: "API:" in self.process.said)
        return self

    def __exit__(self, *_):
        self.process.stop()

    def filesystem(self):
        import s3fs

        endpoint = self.env["AWS_ENDPOINT_URL"]
        return s3fs.S3FileSystem(
            key="mwee-dask", secret=SECRET, endpoint_url=endpoint, use_listings_cache=False
        )
