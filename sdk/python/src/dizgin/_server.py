"""Requests to the server's API."""

import dataclasses
import json
import logging
import math
import os
from typing import Any

import httpx

from dizgin._errors import DizginError, Invalid, Unreachable
from dizgin._io import IO

log = logging.getLogger("dizgin")

DEFAULT_URL = "http://127.0.0.1:7420"
_TIMEOUT_SECONDS = 30.0
_LONGEST_BACKOFF_SECONDS = 2.0
_TRY_AGAIN = {429, 502, 503, 504}
_NOT_ACCEPTED = {400, 413, 422}
_KEY_PREFIX = "dzg_"
# The keys without that prefix that runs have used.
_other_keys: set[str] = set()

Answer = dict[str, Any]


def plain(value: Any) -> Any:
    """Gives any value as JSON data. What JSON has no form for becomes its text."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case None | str() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case dict():
            return {str(key): plain(member) for key, member in value.items()}
        case list() | tuple():
            return [plain(member) for member in value]
        case set() | frozenset():
            return sorted(map(plain, value), key=json.dumps)
    return str(value)


def describe(error: BaseException) -> str:
    return one_line(f"{type(error).__name__}: {error}")


def one_line(text: str) -> str:
    """Gives an error's text as a line that the server accepts."""
    return "".join(character if character.isprintable() else " " for character in text[:2000])


def is_dizgin_key(key: str) -> bool:
    # The server's own admin key can have any form.
    return key.startswith(_KEY_PREFIX) or (
        key != "" and key in {os.environ.get("DIZGIN_KEY", "").strip(), *_other_keys}
    )


class Server:
    def __init__(self, url: str | None, key: str | None, outage: float) -> None:
        self.url = (url or os.environ.get("DIZGIN_URL") or DEFAULT_URL).strip().rstrip("/")
        self.key = (key or os.environ.get("DIZGIN_KEY", "")).strip()
        self._outage = outage
        if not self.url.startswith(("http://", "https://")):
            raise DizginError("invalid_url", f"DIZGIN_URL must look like {DEFAULT_URL}.")
        if not self.key:
            raise DizginError("no_key", f"Set DIZGIN_KEY to a runner key. {self.url}/connect makes one.")
        if not is_dizgin_key(self.key):
            _other_keys.add(self.key)

    async def ask(self, io: IO, path: str, body: Any = None, *, hold: float = 0, again: bool = True) -> Answer:
        """POSTs body, or GETs without one. The server may take `hold` seconds over a decision to wait."""
        slept, backoff = 0.0, 0.05
        while True:
            try:
                response = await io.request(
                    "GET" if body is None else "POST",
                    f"{self.url}/api/v1{path}",
                    params={"wait": f"{math.ceil(hold * 1000)}ms"} if hold > 0 else None,
                    content=None if body is None else json.dumps(body),
                    headers={"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"},
                    timeout=httpx.Timeout(_TIMEOUT_SECONDS + hold, connect=_LONGEST_BACKOFF_SECONDS * 2),
                )
                if response.status_code not in _TRY_AGAIN:
                    return self._read(response)
                cause = f"status {response.status_code}"
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
            if not again or slept >= self._outage:
                raise Unreachable(
                    "unreachable", f"{self.url} does not answer ({cause}). Check DIZGIN_URL and that the server runs."
                )
            if not slept:
                log.warning("Dizgin at %s does not answer (%s). Trying for %g s.", self.url, cause, self._outage)
            await io.sleep(backoff)
            slept, backoff = slept + backoff, min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    def _read(self, response: httpx.Response) -> Answer:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        match answer:
            case {"decision": "go" | "wait" | "stopped" | "result" | "refused"} if response.is_success:
                return dict(answer)
            case {"code": str(code), "detail": str(detail)}:
                raise (Invalid if response.status_code in _NOT_ACCEPTED else DizginError)(code, detail)
        raise DizginError(
            "not_dizgin",
            f"{self.url} answered {response.status_code}, and not as Dizgin does. "
            f"DIZGIN_URL is the server's address without /gateway or /api, such as {DEFAULT_URL}.",
        )
