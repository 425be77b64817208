"""The exceptions."""


class DizginError(Exception):
    """Dizgin said no. `reason` is a stable code, and `url` the run's page if there is one."""

    def __init__(self, reason: str, message: str, url: str = "") -> None:
        super().__init__(reason, message, url)
        self.reason, self.message, self.url = reason, message, url

    def __str__(self) -> str:
        return f"Dizgin: {self.reason}: {self.message} {self.url}".rstrip()


class Stopped(DizginError):
    """The run is over: a loop rule, a budget, a kill switch or a person ended it."""


class Waiting(DizginError):
    """The run waits on a person or a paused switch, and the program waits no longer."""


class Declined(DizginError):
    """One tool call was not allowed. The run goes on."""


class Unreachable(DizginError):
    """The server could not be asked, so nothing more was allowed."""


class Invalid(DizginError):
    """The server does not accept what a request holds."""


class NotDone(Exception):
    """For a tool to raise when it certainly changed nothing. Any other error from a write goes to a person."""
