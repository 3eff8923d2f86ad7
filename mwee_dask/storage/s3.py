"""S3 that outlasts a short outage, and says what is wrong where s3fs says "Forbidden" or "not found"."""

import asyncio
import atexit
import logging
import random
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

from botocore import exceptions
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from zarr.core.sync import sync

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


class SetupError(OSError):
    """The credentials or the bucket are wrong, so that no request can succeed."""


class _S3(S3FileSystem):
    retries = 2
    #: Shared by all requests, so that those which clean up after a failure do not each wait again.
    _down_since: float | None = None
    _last_failure = -float("inf")

    def _prepare_config_kwargs(self) -> dict[str, Any]:
        return {"retries": {"total_max_attempts": 1}} | super()._prepare_config_kwargs()

    async def _makedirs(self, path: str, exist_ok: bool = False) -> None:
        """S3 has no folders, and s3fs would create a mistyped bucket."""

    async def _call_s3(self, method: str, *more: Any, **request: Any) -> Any:
        place, pause, began = f"s3://{request.get('Bucket', '')}", 0.1, time.monotonic()
        while True:
            try:
                answer = await super()._call_s3(method, *more, **request)
            except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
                raise SetupError(f"{place}: {_NO_CREDENTIALS}") from error
            except (OSError, exceptions.BotoCoreError) as error:
                response = getattr(error.__cause__, "response", None) or {}
                code = response.get("Error", {}).get("Code")
                status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                passing = isinstance(error, _PASSING) and not isinstance(error, exceptions.SSLError)
                if not (passing or code in _PASSING_CODES or status in (429, 500, 502, 503, 504)):
                    raise _named(error, code, place, request.get("Key") or request.get("Prefix", ""))  # noqa: B904
                self._note_failure(place, error, began)
            else:
                _S3._down_since = None
                return answer
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 2)

    call_s3 = sync_wrapper(_call_s3)

    @staticmethod
    def _note_failure(place: str, error: Exception, began: float) -> None:
        now = time.monotonic()
        if _S3._down_since is None or began > _S3._last_failure + 5:
            _S3._down_since = now
        if now > _S3._last_failure + PATIENCE_SECONDS:  # Throttling would otherwise fill the log.
            logging.getLogger("mwee_dask").warning("%s: %s; trying again", place, error)
        _S3._last_failure = now
        if now - min(began, _S3._down_since) > PATIENCE_SECONDS:
            raise ConnectionError(f"{place} has not answered for {PATIENCE_SECONDS:g} s: {error}") from error


def _named(error: Exception, code: str | None, place: str, key: str) -> Exception:
    if code in _CAUSES:
        return SetupError(f"{place}: {_CAUSES[code]}")
    if code == "PreconditionFailed" and not isinstance(error, FileExistsError):
        return FileExistsError(f"{place}/{key} exists or has changed")
    if isinstance(error, PermissionError):
        return PermissionError(f"{place}/{key}: these credentials are denied access")
    if isinstance(error, exceptions.BotoCoreError):
        return SetupError(f"{place}: {' '.join(str(error).split())}")
    return error


_clients_lock = threading.Lock()
_probed: set[str] = set()


@cache
def _client(asynchronous: bool) -> _S3:
    # With concurrency, s3fs asks for each object's size before it reads it.
    fs = _S3(asynchronous=asynchronous, use_listings_cache=False, max_concurrency=1, skip_instance_cache=True)
    if asynchronous:
        atexit.register(_close, fs)
    return fs


def _close(fs: _S3) -> None:
    """Or else aiohttp complains as the process ends."""
    if fs._s3:
        with suppress(TimeoutError):
            sync(fs._s3.close(), timeout=1)


def client(asynchronous: bool = False) -> _S3:
    """One for plain calls and one for zarr's event loop, whichever thread asks."""
    with _clients_lock:
        return _client(asynchronous)


def open_url(url: str) -> tuple[_S3, str]:
    """The first use of a bucket is a listing, since S3 gives no reason when it refuses a HEAD request."""
    fs = client()
    path = fs._strip_protocol(url)
    bucket, _, key = path.partition("/")
    if bucket not in _probed:
        try:
            with suppress(PermissionError):  # Objects may be readable all the same.
                fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
        except SetupError as error:
            refusal = InputError(str(error))
            vars(refusal)["location"] = url  # The message names it, so readers need not.
            raise refusal from error
        _probed.add(bucket)
    return fs, path
