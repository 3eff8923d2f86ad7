"""One job on local disk and on MinIO over loopback: the two times, and how often S3 was read.

    python -m benchmarks.s3 FOLDER [--samples 100000] [--repeats 1] [options of submit]

Needs ``minio`` on the PATH, and room in FOLDER for the images twice. Reads are counted from the
server's audit log, as bytes sent over bytes stored.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from tests.integration.services import BUCKET, Minio, call

WORKERS = 2
sent: Counter[str] = Counter()


def kind_of(key: str) -> str:
    return (
        "input" if key.startswith("in.zarr/samples/") else "dictionary" if key.endswith(".f32") else "other"
    )


class Audit(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        for line in self.rfile.read(int(self.headers.get("Content-Length", 0))).splitlines():
            request = json.loads(line).get("api", {})
            sent["requests"] += 1
            if request.get("name") == "GetObject":
                sent[kind_of(request["object"])] += request["tx"]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def timed(place: str, name: str, options: list[str], env: dict[str, str]) -> float:
    words = ["mwee-dask", "submit", f"{place}/in.zarr", "--out", f"{place}/{name}", "--array", "samples"]
    words += ["--clusters", "20", "--workers", str(WORKERS), "--memory-limit", "1.5GB", "--json", *options]
    start = time.perf_counter()
    summary = json.loads(call(*words, env=os.environ | env, timeout=None))
    seconds = time.perf_counter() - start
    stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in summary["timings"].items())
    print(f"{'S3  ' if env else 'disk'} {seconds:6.1f} s ({stages})", flush=True)
    return seconds


def compare(folder: str, samples: int, repeats: int, options: list[str]) -> None:
    call(
        "mwee-dask",
        "generate",
        f"{folder}/in.zarr",
        "--samples",
        samples,
        "--shape",
        "96x84",
        "--subspaces",
        20,
        timeout=None,
    )
    audit = ThreadingHTTPServer(("127.0.0.1", 0), Audit)
    threading.Thread(target=audit.serve_forever, daemon=True).start()
    os.environ["MINIO_AUDIT_WEBHOOK_ENABLE"] = "on"
    os.environ["MINIO_AUDIT_WEBHOOK_ENDPOINT"] = f"http://127.0.0.1:{audit.server_port}"
    with Minio(folder) as s3:
        fs, times = s3.filesystem(), []
        fs.put(f"{folder}/in.zarr", f"{BUCKET}/in.zarr", recursive=True, batch_size=4)
        os.sync()
        for repeat in range(repeats):
            name = f"run-{repeat}"
            on_disk = timed(folder, name, options, {})
            sent.clear()
            times.append((on_disk, timed(f"s3://{BUCKET}", name, options, s3.env)))
        time.sleep(3)  # The audit log lags.
        counted, stored = sent.copy(), Counter[str]()
        for prefix in ("in.zarr", name):
            for key, size in fs.du(f"{BUCKET}/{prefix}", total=False).items():
                stored[kind_of(key.removeprefix(f"{BUCKET}/"))] += size
        fs.get(f"{BUCKET}/{name}/labels", f"{folder}/labels", recursive=True)

    labels = [zarr.open_array(path, mode="r")[:] for path in (f"{folder}/labels", f"{folder}/{name}/labels")]
    on_disk, on_s3 = np.median(times, axis=0)
    print(
        f"S3 takes {on_s3 / on_disk:.2f} times as long; {np.mean(labels[0] == labels[1]):.2%} of labels agree"
    )
    print(f"{counted['requests']:,} requests from the driver and {WORKERS} workers")
    for kind in ("input", "dictionary"):
        print(f"the {kind} was read {counted[kind] / stored[kind]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=1)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder.absolute()) as folder:
        compare(folder, arguments.samples, arguments.repeats, options)


if __name__ == "__main__":
    main()
