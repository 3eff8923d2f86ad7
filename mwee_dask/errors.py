"""The two failures that users are told about in one line, which never holds a URL's secrets; a warning."""

import re

#: A URL's user information. In these protocols, ``container@account`` is the address itself.
_USER_INFORMATION = re.compile(r"""(?:(?<!\w)(?:abfss?|az|wasbs?|oci)://[^\s/:]*@)|(?<=://)([^\s/"]*@)""")
#: A URL's query. Outside the web, "?" is a wildcard or part of a name unless a key follows it.
_QUERY = re.compile(r"""(?i)(https?://[^\s?]*|(?<!file)://[^\s?]*(?=\?[^\s/]*=))\?\S*?(?=[:;,.'")]*(?!\S))""")


def redacted(text: str) -> str:
    """``text`` without the user information and the query of any URL in it."""
    return _QUERY.sub(r"\1", _USER_INFORMATION.sub(lambda match: "" if match[1] else match[0], text))


class _Redacting(Exception):
    def __str__(self) -> str:
        return redacted(super().__str__())


class InputError(_Redacting, ValueError):
    """Bad usage or bad input. The command line exits with status 2."""


class JobError(_Redacting, RuntimeError):
    """A sound job that could not finish. The command line exits with status 1."""


class ClusteringWarning(UserWarning):
    """Labels are likely to be wrong: a fit's verdict is poor, or new samples are unlike the fitted ones."""
