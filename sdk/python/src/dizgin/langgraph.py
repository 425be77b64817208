"""The adapter for LangGraph, and for LangChain's agents, which are built on it."""

import base64
import functools
import gc
import time
from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _get_runnable_config_param
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt

from dizgin import _admits, _mcp, _traffic
from dizgin._declarations import Args, declare_all
from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Proceed, wrap
from dizgin._server import describe
from dizgin._session import Session, Suspend, agent_finders, session
from dizgin._tools import Call, running
from dizgin._traffic import caller_waits

__all__ = ["attach"]

# The nodes of the prebuilt agents.
_INNER_NODES = {"agent", "model", "tools", "generate_structured_response"}
_MCP_BRIDGES = ("langchain.mcp.", "langchain_mcp_adapters.")
# It builds none but LangGraph's own types, since a reviewer can write a result.
_serializer = JsonPlusSerializer(allowed_msgpack_modules=None)
# The name of every tool that this process has made, but for handoffs.
_tool_names: set[str] = set()


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every LangChain tool and chat model of this process. A tool that is not listed counts as a write."""
    agent_finders.add(_agent)
    # A subclass may replace any of these without calling the next.
    wrap(BaseTool, _invoke_tool, "invoke", "ainvoke", overrides=True)
    wrap(BaseTool, _run_tool, "run", "arun", overrides=True)
    wrap(BaseTool, _run_body, "_run", "_arun", overrides=True)
    wrap(BaseTool, _parse_arguments, "_to_args_and_kwargs", overrides=True)
    wrap(BaseChatModel, _generate, "generate", "agenerate")
    _watch_tools()
    _traffic.watch()
    declare_all(read, write, irreversible, lambda tool: isinstance(tool, BaseTool))


@functools.cache
def _watch_tools() -> None:
    """A model is given only the tools' schemas, which do not show whether a LangChain tool will run the call."""
    wrap(BaseTool, _make_tool, "__init__")
    for made_earlier in gc.get_objects():
        if BaseTool in type(made_earlier).__mro__:
            _note(made_earlier)
    _admits.finders.add(lambda _: _tool_names if caller_waits.get() or var_child_runnable_config.get() else ())


async def _make_tool(io: IO, proceed: Proceed, tool: BaseTool, /, *args: Any, **kwargs: Any) -> None:
    await proceed(tool, *args, **kwargs)
    _note(tool)


def _note(tool: BaseTool) -> None:
    # A tool whose constructor failed has no fields.
    if "name" in vars(tool) and not _hands_off(tool):
        _tool_names.add(tool.name)


def _hands_off(tool: BaseTool) -> bool:
    return "__handoff_destination" in (tool.metadata or {})


def _agent() -> str:
    """The prebuilt agent's name, or else the innermost node that is not a part of one."""
    metadata = ensure_config().get("metadata", {})
    nodes = [level.partition(":")[0] for level in metadata.get("langgraph_checkpoint_ns", "").split("|")]
    own = [node for node in nodes if node not in _INNER_NODES and not node.isdigit()]
    return str(metadata.get("lc_agent_name") or (own[-1] if own else "" if nodes[0] == "tools" else nodes[0]))


def _suspension() -> Suspend | None:
    return _interrupt if ensure_config().get("configurable", {}).get("__pregel_checkpointer") else None


def _interrupt(why: dict[str, str]) -> None:
    # A resume value decides nothing: only Dizgin's answer does.
    while True:
        interrupt({"dizgin": why})


async def _generate(io: IO, proceed: Proceed, /, *args: Any, **kwargs: Any) -> Any:
    run = session.get()
    if run is None:
        return await proceed(*args, **kwargs)
    since = time.monotonic()
    while True:
        token = caller_waits.set(True)
        try:
            reply = await proceed(*args, **kwargs)
        except Exception as error:
            if not await _only_waits(io, run, error):
                raise
            refused = getattr(error, "response", None)
        else:
            run.suspended.pop("", None)
            return reply
        finally:
            caller_waits.reset(token)
        await run.wait_to_resend(io, refused, since, _suspension())


async def _only_waits(io: IO, run: Session, error: Exception) -> bool:
    if "X-Dizgin-Waiting" in getattr(getattr(error, "response", None), "headers", ()):
        return True
    # A stream that was cut has no header. Its error begins with the reason's code, which a pause and a stop share.
    if run.failure or "Dizgin: kill_switch" not in str(error):
        return False
    return bool((await run.server.ask(io, run.path("admission")))["decision"] == "wait")


async def _invoke_tool(io: IO, proceed: Proceed, tool: BaseTool, /, input: Any, *args: Any, **kwargs: Any) -> Any:
    whole = isinstance(input, dict) and input.get("type") == "tool_call"
    given, call_id = (input["args"], input["id"]) if whole else (input, None)

    def run(sent: Any) -> Any:
        return proceed(tool, input | {"args": sent} if whole else sent, *args, **kwargs)

    return await _ToolCall(tool, given, call_id, proceed, run).perform(io)


async def _run_tool(io: IO, proceed: Proceed, tool: BaseTool, /, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    def run(sent: Any) -> Any:
        return proceed(tool, sent, *args, **kwargs)

    return await _ToolCall(tool, tool_input, kwargs.get("tool_call_id"), proceed, run).perform(io)


async def _run_body(io: IO, proceed: Proceed, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(tool.args if args else (), args, strict=False)) | kwargs

    def run(sent: Args) -> Any:
        return proceed(tool, *args, **kwargs) if sent is given else proceed(tool, **sent)

    return await _ToolCall(tool, given, None, proceed, run, _get_runnable_config_param(tool._run)).perform(io)


async def _parse_arguments(io: IO, proceed: Proceed, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    # The body can raise the same errors, and then they are no proof that it changed nothing.
    try:
        return await proceed(tool, *args, **kwargs)
    except Exception as error:
        if (attempt := running.get()) and attempt.call.target is tool:
            attempt.fail(describe(error), sure=True)
        raise


class _ToolCall(Call):
    """`run` calls the wrapped `method` with an input. `config` names the argument that holds the RunnableConfig."""

    def __init__(
        self, tool: BaseTool, given: Any, call_id: str | None, method: Proceed, run: Proceed, config: str | None = None
    ) -> None:
        # Injected arguments, such as the graph's state, are neither shown nor open to edits.
        if isinstance(given, dict):
            args = {name: value for name, value in tool._filter_injected_args(given).items() if name != config}
        else:
            args = {next(iter(tool.args), "input"): given}
        functions = [getattr(tool, "func", None), getattr(tool, "coroutine", None)]
        super().__init__(tool.name, args, call_id, known_as=functions, target=tool, method=method)
        self.hands_off = _hands_off(tool)
        self.suspend = _suspension()
        self._tool, self._given, self._run = tool, given, run

    def identify(self) -> str:
        # Both are the same when a node reruns. Some providers number their calls anew in each answer.
        task = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns")
        if task and (self.id or not self.options.repeatable):
            return f"{task}/{self.id or self.tool}"
        return super().identify()

    async def start(self, edited: Args | None) -> Any:
        schema, coroutine = self._tool.args_schema, getattr(self._tool, "coroutine", None)
        is_mcp = (getattr(coroutine, "__module__", None) or "").startswith(_MCP_BRIDGES)
        if is_mcp and isinstance(schema, dict) and self.effect != "read":
            _mcp.check_arguments(self.tool, schema, self.args if edited is None else edited)
        return await self.execute(edited)

    async def execute(self, edited: Args | None) -> Any:
        if edited is None:
            return await self._run(self._given)
        given = self._given if isinstance(self._given, dict) else {}
        return await self._run(edited | {name: value for name, value in given.items() if name not in self.args})

    def declined(self, why: Declined | NotDone) -> Any:
        if self.id is None:
            raise why
        return ToolMessage(str(why), tool_call_id=self.id, name=self.tool, status="error")

    def record(self, value: Any) -> Any:
        if self.id is None:
            return super().record(value)
        if isinstance(value, ToolMessage) and value.artifact is None:
            return super().record(value.content)
        # An artifact, or a Command with its state update, is kept whole for when the node reruns.
        text = super().record(value.content if isinstance(value, ToolMessage) else value)
        try:
            kind, data = _serializer.dumps_typed(value)
        except TypeError:
            return text
        return {"content": text, "langgraph": [self.id, kind, base64.b64encode(data).decode()]}

    def recorded(self, result: Any) -> Any:
        if self.id is None:
            return result
        match result:
            case {"content": text, "langgraph": [call_id, kind, data]}:
                if call_id == self.id:
                    return _serializer.loads_typed((kind, base64.b64decode(data)))
                result = text
        return ToolMessage(super().recorded(result), tool_call_id=self.id, name=self.tool)

    def noted(self, value: Any, note: str) -> Any:
        if isinstance(value, ToolMessage):
            return value.model_copy(update={"content": super().noted(value.content, note)})
        return value

    def error_in(self, value: Any) -> str | None:
        match value:
            case ToolMessage(status="error") if value.tool_call_id == self.id:
                return value.text
            case Command(update={"messages": list(parts)}) | list(parts):
                return next((error for error in map(self.error_in, parts) if error is not None), None)
        return None

    def changed_nothing(self, error: BaseException) -> bool:
        # LangGraph runs a tool that interrupts again from its start, and asks that it be safe to. A payment is not
        # left to that promise.
        return super().changed_nothing(error) or (isinstance(error, GraphBubbleUp) and not self.strict)

    def must_propagate(self, error: BaseException) -> bool:
        return super().must_propagate(error) or isinstance(error, GraphBubbleUp)
