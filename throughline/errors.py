"""Expected failures. Each message is one line with the cause and the remedy, and holds no transcript text."""


class ThroughlineError(Exception):
    """Something failed; other work may still be done."""

    exit_code = 1


class UsageError(ThroughlineError):
    """The command line or the configuration is wrong."""

    exit_code = 2


class SourceError(ThroughlineError):
    """Part of OpenClaw's state cannot be read."""


class ConnectionLost(ThroughlineError):
    """A store's server has gone, and is worth trying again for `patience` seconds."""

    def __init__(self, message: str, patience: float) -> None:
        super().__init__(message)
        self.patience = patience


class Busy(ThroughlineError):
    """Another process holds the lock, and will do the work."""

    exit_code = 0


def explained(error: ThroughlineError | OSError) -> ThroughlineError:
    if isinstance(error, ThroughlineError):
        return error
    where = error.filename or "the workspace"
    return ThroughlineError(
        f"cannot use {where}: {error.strerror}; check its owner, mode and free space, and run again"
    )
