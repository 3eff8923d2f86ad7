"""Connect to a cluster that somebody else started, or say why that fails."""

import asyncio
import json
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client, Security, comm

from mwee_dask.errors import InputError, JobError
from mwee_dask.job.settings.cluster import ClusterSettings

#: Long enough for a scheduler that was started just before the job.
_CONNECT_SECONDS = 5


@contextmanager
def running_cluster(settings: ClusterSettings) -> Iterator[Client]:
    address, security = (
        settings.scheduler or _address_in(Path(str(settings.scheduler_file))),
        _security(settings),
    )
    certified = security.get_tls_config_for_role("client")["cert"]
    if "://" not in address:
        address = f"{'tls' if certified else 'tcp'}://{address}"
    encrypted = address.startswith(("tls:", "wss:"))
    if encrypted and not certified:
        raise InputError(f"{address} needs a certificate: give --tls-ca-file, --tls-cert and --tls-key")
    if security.require_encryption and not encrypted:
        raise InputError(f"{address} is not encrypted; with a certificate the address starts with tls://")
    try:
        asyncio.run(asyncio.wait_for(_greet(address, security), _CONNECT_SECONDS + 1))
        client = Client(address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"{address} is not a scheduler's address, such as tcp://host:8786: {error}"
        ) from error
    except OSError as error:
        said = str(error.__cause__ or error) or "no answer"
        if _is_refused(address):
            raise JobError(f"cannot reach the scheduler at {address}: nothing listens there") from error
        hint = "it may not accept this certificate" if encrypted else "if it demands TLS, give --tls-cert"
        raise JobError(f"cannot reach the scheduler at {address} ({said}); {hint}") from error
    try:
        yield client
    finally:
        with suppress(OSError):  # A scheduler that is gone cannot say goodbye.
            client.close(timeout=2)


def _is_refused(address: str) -> bool:
    """Dask reports only its last attempt, which may have run out of time before it was refused."""
    try:
        socket.create_connection(comm.get_address_host_port(address), timeout=1).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


async def _greet(address: str, security: Security) -> None:
    """`Client` would wait for ever on a port that accepts the connection and then says nothing."""
    connection = await comm.connect(address, _CONNECT_SECONDS, **security.get_connection_args("client"))
    await connection.close()


def _address_in(file: Path) -> str:
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        try:
            return str(json.loads(file.read_bytes())["address"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > deadline:
                cause = getattr(error, "strerror", "it holds no scheduler's address")
                raise InputError(f"cannot use the scheduler file {file}: {cause}") from error
        time.sleep(0.1)


def _security(settings: ClusterSettings) -> Security:
    """The given certificate, or else whatever Dask's own configuration says."""
    if not settings.tls_cert:
        return Security()
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    for file in files.values():
        if file and "-----BEGIN" in file:
            raise InputError("the TLS options take the names of files, not their contents")
        if file and not Path(file).is_file():
            raise InputError(f"{file} does not exist")
    security = Security(require_encryption=True, **files)
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise InputError(f"the TLS files are not PEM certificates with a matching key: {error}") from error
    return security
