"""Guards an agent program with a Dizgin server. The server holds every rule; this package only asks and reports."""

from dizgin._declarations import Tool
from dizgin._errors import Declined, DizginError, NotDone, Stopped, Unreachable, Waiting
from dizgin._functions import tool
from dizgin._run import Run, run
from dizgin._tools import idempotency_key

__all__ = [
    "Declined",
    "DizginError",
    "NotDone",
    "Run",
    "Stopped",
    "Tool",
    "Unreachable",
    "Waiting",
    "idempotency_key",
    "run",
    "tool",
]
