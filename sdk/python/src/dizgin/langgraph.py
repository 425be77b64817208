"""The adapter for LangGraph, and for LangChain's agents, which are built on it."""

import base64
from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp
from langgraph.types import interrupt

from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Proceed, wrap
from dizgin._session import Session, Suspend, agent_finders, session
from dizgin._tools import Args, Call, declare_all
from dizgin._traffic import RESEND_SECONDS, caller_waits

__all__ = ["attach"]

# The nodes of the prebuilt agents.
_INNER_NODES = {"agent", "model", "tools", "generate_structured_response"}
# It builds none but LangGraph's own types, since a reviewer can write a result.
_serializer = JsonPlusSerializer(allowed_msgpack_modules=None)


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every LangChain tool and chat model of this process. A tool that is not listed counts as a write."""
    declare_all(read, write, irreversible)
    agent_finders.add(_agent)
    wrap(BaseTool, _run_tool, "run", "arun", overrides=True)
    wrap(BaseChatModel, _generate, "generate", "agenerate")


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
    while True:
        token = caller_waits.set(True)
        try:
            reply = await proceed(*args, **kwargs)
        except Exception as error:
            if not await _only_waits(io, run, error):
                raise
        else:
            run.suspended.pop("", None)
            return reply
        finally:
            caller_waits.reset(token)
        await run.admit(io, "admission", suspend=_suspension())
        await io.sleep(RESEND_SECONDS)


async def _only_waits(io: IO, run: Session, error: Exception) -> bool:
    if "X-Dizgin-Waiting" in getattr(getattr(error, "response", None), "headers", ()):
        return True
    # A stream that was cut has no header to tell a pause from a stop.
    if run.failure or "Dizgin: kill_switch" not in str(error):
        return False
    return bool((await run.server.ask(io, run.path("admission")))["decision"] == "wait")


async def _run_tool(io: IO, proceed: Proceed, tool: BaseTool, /, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    if "__handoff_destination" in (tool.metadata or {}):
        return await proceed(tool, tool_input, *args, **kwargs)
    call = _ToolCall(tool, tool_input, kwargs.get("tool_call_id"), lambda given: proceed(tool, given, *args, **kwargs))
    return await call.perform(io)


class _ToolCall(Call):
    def __init__(self, tool: BaseTool, given: str | Args, call_id: str | None, proceed: Proceed) -> None:
        # Injected arguments, such as the graph's state, are neither shown nor open to edits.
        args = {next(iter(tool.args), "input"): given} if isinstance(given, str) else tool._filter_injected_args(given)
        super().__init__(tool.name, args, call_id)
        # Both are the same when a node reruns. Some providers number their calls anew in each answer.
        task = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns")
        if task and (call_id or not self.options.repeatable):
            self.id = f"{task}/{call_id or tool.name}"
        self.suspend = _suspension()
        self._tool, self._given, self._call_id, self._proceed = tool, given, call_id, proceed

    async def execute(self, edited: Args | None) -> Any:
        self._sent = self._given
        if edited is not None:
            injected = (
                {} if isinstance(self._given, str) else {k: v for k, v in self._given.items() if k not in self.args}
            )
            self._sent = edited | injected
        try:
            return await self._proceed(self._sent)
        except NotDone as error:
            return self.declined(error)

    def declined(self, why: Declined | NotDone) -> Any:
        if self._call_id is None:
            raise why
        return ToolMessage(str(why), tool_call_id=self._call_id, name=self.tool, status="error")

    def record(self, value: Any) -> Any:
        if self._call_id is None:
            return super().record(value)
        if isinstance(value, ToolMessage) and value.artifact is None:
            return super().record(value.content)
        # An artifact, or a Command with its state update, is kept whole for when the node reruns.
        text = super().record(value.content if isinstance(value, ToolMessage) else value)
        try:
            kind, data = _serializer.dumps_typed(value)
        except TypeError:
            return text
        return {"content": text, "langgraph": [self._call_id, kind, base64.b64encode(data).decode()]}

    def recorded(self, result: Any) -> Any:
        if self._call_id is None:
            return result
        match result:
            case {"content": text, "langgraph": [call_id, kind, data]}:
                if call_id == self._call_id:
                    return _serializer.loads_typed((kind, base64.b64decode(data)))
                result = text
        return ToolMessage(super().recorded(result), tool_call_id=self._call_id, name=self.tool)

    def noted(self, value: Any, note: str) -> Any:
        if isinstance(value, ToolMessage):
            return value.model_copy(update={"content": super().noted(value.content, note)})
        return value

    def error_in(self, value: Any) -> str | None:
        return value.text if isinstance(value, ToolMessage) and value.status == "error" else None

    def changed_nothing(self, error: BaseException) -> bool:
        # A tool that interrupts is run again from its start, so LangGraph already asks that it has changed nothing.
        if super().changed_nothing(error) or isinstance(error, ToolException | GraphBubbleUp):
            return True
        try:
            self._tool._parse_input(self._sent, self._call_id)
        except ValueError:
            return True
        return False
