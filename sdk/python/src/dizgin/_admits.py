"""Tells the gateway which tools this program will ask about itself.

The gateway would otherwise hold the model's answer. An adapter can do better: it can interrupt a graph, keep to the
run's `wait`, and tell the model of an edit or a rejection. A tool that is not named here is still held by the gateway.
"""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

HEADER = "X-Dizgin-Admits"
# Proxies commonly refuse a header of 8 KB.
_LONGEST = 4096

# Each gives the names under which its adapter would ask, or none if the request is not its framework's.
finders: set[Callable[[Any], Iterable[str]]] = set()


def header(request: Any, body: bytes) -> str:
    """The names that the request mentions, as many as fit."""
    names = {name for find in list(finders) for name in list(find(request))}
    mentioned = ",".join(quote(name, safe="") for name in sorted(names) if not name.isascii() or name.encode() in body)
    return mentioned if len(mentioned) <= _LONGEST else mentioned[: _LONGEST + 1].rpartition(",")[0]
