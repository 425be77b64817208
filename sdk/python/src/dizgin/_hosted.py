"""Refuses a model call that would let the provider run a tool which is irreversible or has a key."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dizgin._declarations import Args, find, folded, strict_declarations
from dizgin._errors import DizginError
from dizgin._session import session

# The types of tool whose calls come back to the program. Any other is taken to run at the provider.
_RUN_HERE = {
    *("function", "custom", "namespace", "local_shell", "apply_patch", "computer", "computer_use"),
    *("bash", "text_editor", "memory", "wait", "computer_toolset", "browser_toolset"),
}
_VERSION = re.compile(r"(_preview|_\d+)+$")


def check_names(names: Iterable[object], why: str = "the provider runs it") -> None:
    """Raises if one of these tools, which no adapter can hold back, is declared so that it must be."""
    for name in names:
        if (declaration := find(name)) and declaration.strict:
            _refuse(f"{declaration.name} is irreversible or has a key, but {why}, so Dizgin cannot hold it back.")


def check_request(body: bytes) -> None:
    """Checks the tools that a model call offers, in any of the APIs that the gateway speaks."""
    strict = strict_declarations()
    tools = _tools_in(body) if strict else []
    own = {folded(name) for tool in tools if not _is_hosted(tool) for name in _own_names(tool)}
    for tool in filter(_is_hosted, tools):
        check_names([tool["type"], _kind(tool), tool.get("name"), tool.get("server_label")])
        if tool["type"] != "mcp":
            continue
        if (offered := _allowed_tools(tool)) is not None:
            check_names(offered)
        elif unplaced := [each.name for each in strict if each.only_named and folded(each.name) not in own]:
            _refuse(
                f"{unplaced[0]} is irreversible or has a key, and may be a tool of {tool.get('server_label')}, an MCP "
                "server that the provider calls. Name that server's allowed tools, or give attach the tool itself."
            )


def _refuse(message: str) -> None:
    run = session.get()
    error = DizginError("ungated_tool", message, run.url if run else "")
    if run:
        run.failure = run.failure or error
    raise error


def _tools_in(body: bytes) -> list[Args]:
    """A request's tools, with Anthropic's MCP servers in the form of OpenAI's."""
    try:
        request = json.loads(body)
        tools = [{"type": "custom"} | tool for tool in request.get("tools") or ()]
        toolsets = {tool.get("mcp_server_name"): tool for tool in tools if tool["type"] == "mcp_toolset"}
        return tools + [_as_mcp_tool(each, toolsets.get(each["name"], {})) for each in request.get("mcp_servers") or ()]
    except (ValueError, TypeError, AttributeError, KeyError):
        return []  # the provider will refuse it


def _as_mcp_tool(server: Args, toolset: Args) -> Args:
    allowed = (server.get("tool_configuration") or {}).get("allowed_tools")
    if (toolset.get("default_config") or {}).get("enabled") is False:
        allowed = [name for name, config in (toolset.get("configs") or {}).items() if config.get("enabled")]
    return {"type": "mcp", "server_label": server["name"], "allowed_tools": allowed}


def _kind(tool: Args) -> str:
    return _VERSION.sub("", tool["type"] or "custom")


def _is_hosted(tool: Args) -> bool:
    if tool["type"] == "shell":
        return bool((tool.get("environment") or {}).get("type", "local") != "local")
    return _kind(tool) not in _RUN_HERE


def _own_names(tool: Args) -> Iterator[str]:
    yield tool.get("name") or (tool.get(_kind(tool)) or {}).get("name") or _kind(tool)
    for member in tool.get("tools") or ():
        yield from _own_names(member)


def _allowed_tools(server: Args) -> Any:
    allowed = server.get("allowed_tools")
    return allowed.get("tool_names") if isinstance(allowed, dict) else allowed
