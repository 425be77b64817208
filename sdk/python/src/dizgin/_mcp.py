"""Sees what came of the MCP requests that a tool makes, and keeps a write's request from being sent twice.

Bridges give an `isError` or a lost connection to the model as a result, and some send the request again. All of them
go through the MCP SDK's session, so it is watched there.
"""

import contextlib
import functools
import importlib
import json
from typing import Any

from dizgin._declarations import Args
from dizgin._errors import NotDone
from dizgin._io import IO, Proceed, wrap
from dizgin._server import describe, plain
from dizgin._tools import running


@functools.cache
def watch() -> None:
    with contextlib.suppress(ImportError):
        wrap(importlib.import_module("mcp.client.session").ClientSession, call_tool, "call_tool", overrides=True)


async def call_tool(io: IO, proceed: Proceed, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    attempt = running.get()
    if attempt is None:
        return await proceed(client, *args, **kwargs)
    given = [*args, *(kwargs[name] for name in ("name", "tool_name", "arguments") if name in kwargs)]
    request = json.dumps(plain(given[:2]), sort_keys=True)
    result = attempt.requests.get(request) if attempt.idempotency_key else None
    attempt.begin()
    if result is None or not (_error_in(result) or attempt.call.one_request):
        try:
            result = attempt.requests[request] = await proceed(client, *args, **kwargs)
        except BaseException as error:
            # A second try gets this as a result, since an exception would only bring a third.
            attempt.requests[request] = _error_result(describe(error))
            attempt.fail(describe(error))
            raise
    attempt.fail(_error_in(result))
    return result


def _error_in(result: Any) -> str | None:
    # The SDK's second major version renamed the field.
    if not getattr(result, "is_error" if hasattr(result, "is_error") else "isError", False):
        return None
    return " ".join(getattr(block, "text", "") for block in result.content) or "The MCP tool reported an error."


def _error_result(text: str) -> Any:
    result = {"isError": True, "content": [{"type": "text", "text": text}]}
    return importlib.import_module("mcp.types").CallToolResult.model_validate(result)


def check_arguments(tool: str, schema: Args, args: Args) -> None:
    """Refuses arguments that do not fit. The server's refusal would be an `isError`, which leaves a write in doubt."""
    # Both come with the MCP SDK.
    jsonschema, referencing = map(importlib.import_module, ("jsonschema", "referencing"))
    try:
        # An empty registry fetches no schema that the server's refers to.
        validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
        error = jsonschema.exceptions.best_match(validator.iter_errors(args))
    except Exception:
        return  # only the server can read this schema
    if error:
        raise NotDone(f"The arguments of {tool} are not valid: {error.message} (at {error.json_path})")
