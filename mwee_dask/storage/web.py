"""Files on a web server. Only the request itself has a URL's credentials."""

import logging
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from mwee_dask.errors import redacted
from mwee_dask.storage.urls import revealed


class _DeniedError(aiohttp.ClientError, PermissionError):
    pass


class _RequestError(aiohttp.ClientError, ConnectionError):
    pass


async def _check_status(response: aiohttp.ClientResponse) -> None:
    if response.status >= 400 and response.status not in (404, 416):  # fsspec has a meaning for these.
        response.release()
        kind = _DeniedError if response.status in (401, 403) else _RequestError
        raise kind(f"{redacted(str(response.url))}: HTTP {response.status} {response.reason}")


async def _redact_error(_: Any, __: Any, failure: aiohttp.TraceRequestExceptionParams) -> None:
    """aiohttp's errors quote the whole URL, also one that a server has redirected to."""
    error = failure.exception
    if "://" in str(error) and not isinstance(error, _DeniedError | _RequestError):
        raise _RequestError(f"{type(error).__name__}: {redacted(str(error))}") from None


def _redact_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True


logging.getLogger("fsspec.http").addFilter(_redact_log)


async def _session(**options: Any) -> aiohttp.ClientSession:
    trace = aiohttp.TraceConfig()
    trace.on_request_exception.append(_redact_error)
    options.update(raise_for_status=_check_status, trace_configs=[trace])
    return aiohttp.ClientSession(**options)


class WebFileSystem(HTTPFileSystem):
    def __init__(self, **options: object) -> None:
        super().__init__(**{"get_client": _session} | options)

    def encode_url(self, url: str) -> URL:
        address, _, query = revealed(str(url)).partition("?")
        encoded = super().encode_url(address)
        # A signature covers the query as it was typed.
        return URL(f"{encoded}?{query.replace(' ', '%20')}", encoded=True) if query else encoded
