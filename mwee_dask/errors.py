"""The two failures that users are told about in one line."""


class InputError(ValueError):
    """Bad usage or bad input. The command line exits with status 2."""


class JobError(RuntimeError):
    """A sound job that could not finish. The command line exits with status 1."""
