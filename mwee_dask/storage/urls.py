"""A URL's user information and query may hold secrets, so they are taken off where the URL comes in.

They stay in this module, in this process, and are put back on each request for the URL or for anything
below it. All other code, with its runs, logs, messages and pickles, has only the bare URL.
"""

import hashlib
import itertools
import re
import threading
from typing import NamedTuple

from mwee_dask.errors import InputError, redacted

#: Protocols whose libraries take credentials from the URL. The others take them from the environment.
_WITH_LOGIN = re.compile(
    r"(?P<protocol>(?:https?|ftp|sftp|ssh|smb|webhdfs|hdfs)://)(?P<user>[^/?]*@)?(?P<rest>.*)", re.S
)
#: A password whose unescaped "/" or "?" makes it look like a port and a path.
_LOOSE_PASSWORD = re.compile(r"://[^/@:\[]*:(?!\d+[/?])[^@]*@")


class _Hidden(NamedTuple):
    url: str
    user: str
    query: str


_hidden: dict[str, _Hidden] = {}
_lock = threading.Lock()


def bare(url: str) -> str:
    """``url`` without user information and query. A second that differs only in these ends in "#2"."""
    user = query = ""
    if parts := _WITH_LOGIN.fullmatch(url):
        url, user = parts["protocol"] + parts["rest"], parts["user"] or ""
    loose = _LOOSE_PASSWORD.search(url)
    if url.startswith(("http://", "https://")):
        url, _, query = url.partition("?")
    if loose or redacted(url) != url:
        raise InputError(
            "a URL holds a password, token or signature in a place where it cannot be used; "
            "give credentials in the environment"
        )
    url = url.rstrip("/")
    if not (user or query):
        return url
    hidden, names = _Hidden(url, user, query), (f"{url}#{number}" for number in itertools.count(2))
    with _lock:
        return next(
            name for name in itertools.chain([url], names) if _hidden.setdefault(name, hidden) == hidden
        )


def _find(location: str) -> tuple[_Hidden, str] | None:
    """What was taken off ``location`` or the nearest URL above it, and the path from there."""
    above = [name for name in list(_hidden) if f"{location}/".startswith(f"{name}/")]
    return (_hidden[name := max(above, key=len)], location[len(name) :]) if above else None


def revealed(location: str) -> str:
    """The whole URL, to be handed to a client and to nothing else."""
    if not (found := _find(location)):
        return location
    (url, user, query), below = found
    return url.replace("://", f"://{user}", 1) + below + (query and f"?{query}")


def has_credentials(location: str) -> bool:
    """Whether only this process can read ``location``."""
    return _find(location) is not None


def query_digest(location: str) -> str:
    """Tells apart the files that one address serves for different queries. Empty without a query."""
    found = _find(location)
    return hashlib.sha256(found[0].query.encode()).hexdigest() if found and found[0].query else ""
