"""S3 that outlasts a short outage, and says what is wrong where s3fs says "Forbidden" or "not found".

Both are done by handlers of botocore's events, which see every request that s3fs makes.
"""

import asyncio
import atexit
import logging
import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import fsspec.config
from aiobotocore.session import AioSession
from botocore import exceptions
from s3fs import S3FileSystem

from mwee_dask.errors import InputError

#: How long a server may be unreachable or overloaded before a request fails.
PATIENCE_SECONDS = 60.0

_PASSING = (exceptions.ConnectionError, exceptions.HTTPClientError, ConnectionError, TimeoutError)
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", "IncompleteBody")
_CAUSES = {
    "SignatureDoesNotMatch": "the secret key is wrong (AWS_SECRET_ACCESS_KEY)",
    "InvalidAccessKeyId": "the server does not know the access key (AWS_ACCESS_KEY_ID)",
    "ExpiredToken": "the session token has expired (AWS_SESSION_TOKEN)",
    "InvalidToken": "the session token is wrong (AWS_SESSION_TOKEN)",
    "NoSuchBucket": "the bucket does not exist",
    "InvalidBucketName": "that is not a bucket's name",
}
_NO_CREDENTIALS = (
    "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, "
    "or FSSPEC_S3_ANON=true for a public bucket"
)
_MOST_DELETES = 1000


class SetupError(OSError):
    """The credentials or the bucket are wrong, so that no request can succeed."""


class _Outage:
    """Shared by all requests, so that those which clean up after a failure do not each wait again."""

    since: float | None = None
    last_failure = -float("inf")

    def note(self, place: str, cause: object, began: float) -> None:
        now = time.monotonic()
        if self.since is None or began > self.last_failure + 5:
            self.since = now
        if now > self.last_failure + PATIENCE_SECONDS:  # Throttling would otherwise fill the log.
            logging.getLogger("mwee_dask").warning("%s: %s; trying again", place, cause)
        self.last_failure = now
        if now - min(began, self.since) > PATIENCE_SECONDS:
            raise ConnectionError(f"{place} has not answered for {PATIENCE_SECONDS:g} s: {cause}")


_outage = _Outage()


def _note_request(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    key = params.get("Key") or params.get("Prefix", "")
    context["mwee_dask"] = f"s3://{params.get('Bucket', '')}", key, time.monotonic()


def _pause_before_retry(
    response: Any, caught_exception: Exception | None, attempts: int, request_dict: dict[str, Any], **_: Any
) -> float | None:
    """Seconds to wait before another attempt, or None to accept this one. Raises what it can name."""
    place, key, began = request_dict["context"]["mwee_dask"]
    status = response[0].status_code if response else 0
    code = response[1].get("Error", {}).get("Code") if response else None
    lost = isinstance(caught_exception, _PASSING) and not isinstance(caught_exception, exceptions.SSLError)
    if lost or code in _PASSING_CODES or status in (429, 500, 502, 503, 504):
        _outage.note(place, caught_exception or code, began)
        return min(0.05 * 2 ** min(attempts, 6), 2) * random.uniform(0.5, 1)
    _outage.since = None
    if code in _CAUSES:
        raise SetupError(f"{place}: {_CAUSES[code]}")
    if status == 412:
        raise FileExistsError(f"{place}/{key} exists or has changed")
    if status == 403 and code in ("403", "AccessDenied"):
        raise PermissionError(f"{place}/{key}: these credentials are denied access")
    return None


_clients_lock = threading.Lock()
_probed: set[str] = set()


@cache
def _client(asynchronous: bool) -> S3FileSystem:
    settings = fsspec.config.conf.get("s3", {})
    session = AioSession(profile=settings.get("profile"))
    session.register("before-parameter-build.s3", _note_request)
    session.register("needs-retry.s3", _pause_before_retry)
    fs = S3FileSystem(
        session=session,
        config_kwargs=settings.get("config_kwargs", {})
        | {"retries": {"mode": "standard", "total_max_attempts": 1}},
        asynchronous=asynchronous,
        use_listings_cache=False,
        max_concurrency=1,  # With more, s3fs asks for each object's size before it reads it.
        skip_instance_cache=True,
    )
    if asynchronous:
        session.register("creating-client-class.s3", lambda **_: _close_at_exit(fs))
    return fs


def _close_at_exit(fs: S3FileSystem) -> None:
    """On the event loop that uses it, or else aiohttp complains as the process ends."""

    async def close() -> None:
        await (await fs.set_session()).close()

    @atexit.register
    def wait(loop: asyncio.AbstractEventLoop = asyncio.get_running_loop()) -> None:  # noqa: B008
        if loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(close(), loop).result(1)


def client(asynchronous: bool = False) -> S3FileSystem:
    """One for plain calls and one for zarr's event loop, whichever thread asks."""
    with _clients_lock:
        return _client(asynchronous)


def open_url(url: str) -> tuple[S3FileSystem, str]:
    """The first use of a bucket is a listing, since S3 gives no reason when it refuses a HEAD request."""
    fs, path = client(), url.partition("://")[2]
    bucket, _, key = path.partition("/")
    if bucket not in _probed:
        try:
            with suppress(PermissionError):  # Objects may be readable all the same.
                fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
        except (SetupError, exceptions.BotoCoreError) as error:
            unknown = isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError)
            cause = _NO_CREDENTIALS if unknown else " ".join(str(error).split())
            refusal = InputError(cause if isinstance(error, SetupError) else f"s3://{bucket}: {cause}")
            vars(refusal)["location"] = url  # The message names it, so readers need not.
            raise refusal from error
        _probed.add(bucket)
    return fs, path


def delete(paths: Sequence[str]) -> None:
    """Delete objects of one bucket. s3fs's ``rm`` takes names for patterns, and overlooks refusals."""
    for start in range(0, len(paths), _MOST_DELETES):
        bucket = paths[0].partition("/")[0]
        objects = [{"Key": path.partition("/")[2]} for path in paths[start : start + _MOST_DELETES]]
        answer = client().call_s3("delete_objects", Bucket=bucket, Delete={"Objects": objects, "Quiet": True})
        for refused in answer.get("Errors", []):
            # Alone, a passing failure is tried again and any other is raised.
            client().rm_file(f"{bucket}/{refused['Key']}")
