"""Names the run and agent on model calls, and waits when the gateway says to.

Every model client that the frameworks use sends through httpx or httpx2, and most are made once and shared by all
runs. So the names are added where a request is sent. A request outside a run, or to anything else, gets none.
"""

import functools
import importlib
import importlib.util
import time
import warnings
from contextvars import ContextVar
from types import ModuleType
from typing import Any
from urllib.parse import quote

from dizgin import _admits, _hosted
from dizgin._errors import DizginError
from dizgin._io import IO, Proceed, wrap
from dizgin._session import Session, agent_name, session

_MODEL_PATHS = ("/chat/completions", "/v1/responses", "/v1/messages")

# Set by an adapter that can do better than to block inside the request.
caller_waits: ContextVar[bool] = ContextVar("dizgin_caller_waits", default=False)


@functools.cache
def watch() -> None:
    for name in filter(importlib.util.find_spec, ("httpx", "httpx2")):
        library = importlib.import_module(name)
        for client in (library.Client, library.AsyncClient):
            wrap(client, functools.partial(_send, library), "send")


async def _send(library: ModuleType, io: IO, proceed: Proceed, client: Any, request: Any, **options: Any) -> Any:
    body = b""
    if _is_model_call(request) and isinstance(request.stream, library.ByteStream):
        try:
            _hosted.check_request(body := b"".join(request.stream))
        except DizginError as error:
            return _refusal(library, request, error)
    run = session.get()
    if run is None or not _goes_to_gateway(run, request):
        return await proceed(client, request, **options)
    request.headers.update(run.headers)
    if name := agent_name():
        request.headers["X-Dizgin-Agent"] = quote(name)
    if body and (admitted := _admits.header(request, body)):
        request.headers[_admits.HEADER] = admitted
    since = time.monotonic()
    while not run.failure:
        response = await proceed(client, request, **options)
        if response.status_code != 403 or "X-Dizgin-Waiting" not in response.headers or caller_waits.get():
            return response
        await io.close(response)
        try:
            await run.wait_to_resend(io, response, since)
        except DizginError as error:
            run.failure = error
    return _refusal(library, request, run.failure)


def _refusal(library: ModuleType, request: Any, error: DizginError) -> Any:
    # An exception from `send` would be retried as a connection error.
    error_body = {"type": "permission_error", "code": error.reason, "message": str(error)}
    return library.Response(403, request=request, json={"type": "error", "error": error_body})


def _is_model_call(request: Any) -> bool:
    return bool(request.method == "POST" and request.url.path.endswith(_MODEL_PATHS))


def _goes_to_gateway(run: Session, request: Any) -> bool:
    url, server = request.url, run.server
    # The key tells that localhost and 127.0.0.1, say, are one server.
    has_key = server.key in (request.headers.get("X-Api-Key"), request.headers.get("Authorization", "")[7:])
    if str(url).startswith(f"{server.url}/gateway/") or (has_key and "/gateway/" in url.path):
        return True
    if _is_model_call(request):
        warnings.warn(
            f"A model call to {url.host} does not pass through Dizgin, so no loop rule or budget sees it. "
            f"{server.url}/connect shows the base URL to set.",
            stacklevel=1,
        )
    return False
