"""The adapter for the OpenAI Agents SDK."""

import copy
import functools
import json
import re
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from agents import (
    AgentBase,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ModelBehaviorError,
    ShellTool,
    ToolTimeoutError,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.mcp import MCPServer
from agents.mcp._compat import tool_input_schema
from agents.tool import (
    _FailureHandlingFunctionToolInvoker,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.tracing.processors import BackendSpanExporter

from dizgin import _admits, _hosted, _mcp, _openai_builtin, _traffic
from dizgin._declarations import Args, declare_all, find
from dizgin._errors import Declined, DizginError, NotDone
from dizgin._io import IO, Async, Proceed, wrap
from dizgin._server import describe, is_dizgin_key, log
from dizgin._session import agent
from dizgin._tools import Call, running

__all__ = ["attach"]

# The tools of the turn at hand that are admitted before they run.
_tool_names: ContextVar[tuple[str, ...]] = ContextVar("dizgin_tool_names", default=())


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every agent of this process, with its tools. A tool that is not listed counts as a write."""
    wrap(AgentBase, _begin_turn, "get_all_tools", overrides=True)
    wrap(_FailureHandlingFunctionToolInvoker, _invoke_directly, "__call__")
    wrap(MCPServer, _mcp.call_tool, "call_tool", overrides=True)
    wrap(BackendSpanExporter, _export, "_export_with_deadline")
    _openai_builtin.watch()
    _admits.finders.add(_admitted_tools)
    _traffic.watch()
    declare_all(read, write, irreversible, _can_gate)


def _can_gate(tool: object) -> bool:
    if isinstance(tool, ShellTool):
        return tool.executor is not None
    return isinstance(tool, FunctionTool | CustomTool | LocalShellTool | ApplyPatchTool | ComputerTool)


def _admitted_tools(request: Any) -> Iterable[str]:
    # The variable outlives the turn, and the program may go on to ask a model by itself.
    return _tool_names.get() if request.headers.get("User-Agent", "").startswith("Agents/Python") else ()


async def _export(io: IO, proceed: Proceed, exporter: BackendSpanExporter, items: list[Any], deadline: Any) -> None:
    # The exporter falls back on OPENAI_API_KEY, and would send it to OpenAI with the prompts.
    kept = [item for item in items if not is_dizgin_key(item.tracing_api_key or exporter.api_key or "")]
    if len(kept) < len(items):
        _warn_of_traces()
    await proceed(exporter, kept, deadline)


@functools.cache
def _warn_of_traces() -> None:
    log.warning(
        "The Agents SDK's traces are not sent to OpenAI, since their key is a Dizgin key. "
        "To send them, give agents.set_tracing_export_api_key an OpenAI key."
    )


async def _begin_turn(io: IO, proceed: Proceed, worker: AgentBase[Any], /, *args: Any, **kwargs: Any) -> Any:
    # The runner asks for an agent's tools before each of its turns.
    agent.set(worker.name)
    tools = await proceed(worker, *args, **kwargs)
    _hosted.check_names(getattr(tool, "name", None) for tool in tools if not _can_gate(tool))
    _hosted.check_names(map(_handoff_name, getattr(worker, "handoffs", ())), "it is a handoff")
    _tool_names.set(tuple(tool.name for tool in tools if _can_gate(tool) and not _passes(tool)))
    return [_gated(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]


def _handoff_name(handoff: Handoff[Any, Any] | AgentBase[Any]) -> str:
    return handoff.tool_name if isinstance(handoff, Handoff) else Handoff.default_tool_name(handoff)


def _names(tool: FunctionTool) -> list[object]:
    """A namespace or an MCP server may have prefixed the name, and an agent's was made fit for a tool."""
    mcp_name = tool._mcp_tool_binding[1] if tool._mcp_tool_binding else None
    agent_name = tool._agent_tool_default_identity[0] if tool._agent_tool_default_identity else None
    return [tool.qualified_name, mcp_name, agent_name, getattr(tool, "__wrapped__", None)]


def _passes(tool: object) -> bool:
    """Whether it is an agent as a tool that nobody has listed."""
    return isinstance(tool, FunctionTool) and tool._is_agent_tool and not find(tool.name, *_names(tool))


def _gated(tool: FunctionTool) -> FunctionTool:
    """A copy that asks first. Its errors and timeouts reach Dizgin before the SDK words them for the model."""
    if getattr(tool.on_invoke_tool, "_dizgin_gates", None) == tool.qualified_name:
        return tool  # a subclass's get_all_tools has it from its parent's
    if _passes(tool):
        return tool
    bare = set_function_tool_failure_error_function(copy.copy(tool), None)
    bare.timeout_behavior, bare._is_agent_tool = "raise_exception", False
    vars(bare)["_dizgin_admitted"] = True

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        try:
            return await _ToolCall(bare, context, arguments).perform(Async())
        except DizginError:
            raise
        except Exception as error:
            if isinstance(error, ToolTimeoutError) and tool.timeout_behavior == "raise_exception":
                raise
            worded = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if worded is None:
                raise
            return worded

    vars(invoke)["_dizgin_gates"] = tool.qualified_name
    gated = copy.copy(tool)
    gated.on_invoke_tool, gated.timeout_seconds = invoke, None  # waiting for a person is no part of the tool's time
    return gated


async def _invoke_directly(io: IO, proceed: Proceed, invoker: Any, /, ctx: ToolContext[Any], input: str) -> Any:
    # The program, or a tool that wraps this one, may call on_invoke_tool with no runner between.
    if invoker._function_tool and "_dizgin_admitted" not in vars(invoker._function_tool):
        tool = copy.copy(invoker._function_tool)
        tool.on_invoke_tool = invoker  # its own may by now be a wrapper of this one
        if (gated := _gated(tool)) is not tool:
            return await gated.on_invoke_tool(ctx, input)
    return await proceed(invoker, ctx, input)


class _ToolCall(Call):
    def __init__(self, tool: FunctionTool, context: ToolContext[Any], arguments: str) -> None:
        super().__init__(tool.name, json.loads(arguments or "{}"), context.tool_call_id, known_as=_names(tool))
        self._tool, self._context, self._arguments = tool, context, arguments

    def _json(self, edited: Args | None) -> str:
        return self._arguments if edited is None else json.dumps(edited)

    async def start(self, edited: Args | None) -> Any:
        source: Any = self._tool._mcp_server_ref
        if source and self.effect != "read":
            sent = json.loads(source.normalize_arguments(self._json(edited)) or "{}")
            _mcp.check_arguments(self.tool, tool_input_schema(source.resolve()[1]), sent)
        value = await self.execute(edited)
        if self._is_paused() and (attempt := running.get()):
            # The SDK goes on with the agent from where it stopped, so a second call repeats nothing.
            attempt.fail("The agent waits for an approval in the SDK.", sure=True)
        return value

    def _is_paused(self) -> bool:
        call, scope = self._context.tool_call, get_agent_tool_state_scope(self._context)
        return bool(call and getattr(peek_agent_tool_run_result(call, scope_id=scope), "interruptions", None))

    async def execute(self, edited: Args | None) -> Any:
        arguments = self._json(edited)
        try:
            return await invoke_function_tool(function_tool=self._tool, context=self._context, arguments=arguments)
        except Exception as error:
            # A tool that wraps this one sees the error only as text.
            if (attempt := running.get()) and attempt.changed_nothing(error):
                attempt.fail(describe(error), sure=True)
            raise

    def declined(self, why: Declined | NotDone) -> Any:
        return str(why)

    def changed_nothing(self, error: BaseException) -> bool:
        unfit = rf"Invalid JSON input for tool {re.escape(self.tool)}(:|$)"
        return super().changed_nothing(error) or (
            isinstance(error, ModelBehaviorError) and bool(re.match(unfit, error.message))
        )
