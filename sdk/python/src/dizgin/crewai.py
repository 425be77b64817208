"""The adapter for CrewAI.

It wraps the tools themselves rather than using CrewAI's tool hooks: an error in a hook lets the tool run, and in text
mode CrewAI calls a tool that raised several more times between one pair of hooks.
"""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.base_tool import BaseTool
from crewai.tools.mcp_native_tool import MCPNativeTool
from crewai.tools.mcp_tool_wrapper import MCPToolWrapper
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name

from crewai import LLM, Agent, Task
from dizgin import _admits, _traffic
from dizgin._declarations import Args, declare_all
from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Proceed, wrap
from dizgin._server import describe
from dizgin._session import agent, session
from dizgin._tools import Call, running

__all__ = ["attach"]

_STREAM_READERS = ("_handle_streaming_response", "_ahandle_streaming_response")
# The name of every tool that an agent has been given, but for delegations.
_tool_names: set[str] = set()


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every CrewAI agent and tool of this process. A tool that is not listed counts as a write."""
    wrap(Agent, _execute_task, "execute_task", "aexecute_task")
    wrap(Agent, _as_agent, "kickoff", "kickoff_async")
    # A subclass may replace any of these without calling the next, and CrewAI itself calls each of them.
    wrap(BaseTool, _run_tool, "run", "arun", "_run", "_arun", overrides=True)
    wrap(CrewStructuredTool, _invoke_tool, "invoke", "ainvoke", overrides=True)
    wrap(LLM, _complete_answer, "_handle_emit_call_events")
    wrap(BaseTool, _give_tool, "to_structured_tool")
    _admits.finders.add(_admitted_tools)
    _traffic.watch()
    declare_all(read, write, irreversible, lambda tool: isinstance(tool, BaseTool | CrewStructuredTool))


async def _give_tool(io: IO, proceed: Proceed, tool: BaseTool, /) -> Any:
    if not isinstance(tool, BaseAgentTool):
        _tool_names.add(sanitize_tool_name(tool.name))
    return await proceed(tool)


def _admitted_tools(request: object) -> Iterable[str]:
    # Outside an agent, LLM.call runs bare functions.
    return _tool_names if agent.get() else ()


async def _complete_answer(io: IO, proceed: Proceed, /, *args: Any, **kwargs: Any) -> Any:
    # When a LiteLLM stream breaks, CrewAI calls this from the handler of that error, and returns the text so far.
    error = sys.exception()
    if error and error.__traceback__ and error.__traceback__.tb_frame.f_code.co_name in _STREAM_READERS:
        raise error
    return await proceed(*args, **kwargs)


@dataclass
class _Try:
    """One try at a task, with the work that it delegates. After an error CrewAI starts the task over, so a call is
    known by how often this try has made it: the next try then gets the recorded results of the writes."""

    task: str
    made: Counter[str] = field(default_factory=Counter)

    def call_id(self, tool: str, args: Args) -> str:
        call = json.dumps([tool, args], sort_keys=True)
        self.made[call] += 1
        return f"{self.task}/{self.made[call]}"


_try: ContextVar[_Try | None] = ContextVar("dizgin_task_try", default=None)


async def _as_agent(io: IO, proceed: Proceed, worker: Agent, /, *args: Any, **kwargs: Any) -> Any:
    token = agent.set(worker.role)
    try:
        return await proceed(worker, *args, **kwargs)
    finally:
        agent.reset(token)


async def _execute_task(io: IO, proceed: Proceed, worker: Agent, /, task: Task, *args: Any, **kwargs: Any) -> Any:
    if (run := session.get()) and run.failure:
        raise run.failure
    outer = _try.get()
    token = _try.set(outer if outer and outer.task != str(task.id) else _Try(str(task.id)))
    try:
        return await _as_agent(io, proceed, worker, task, *args, **kwargs)
    except Exception as error:
        # A delegation gives this error to the model as its result.
        if (attempt := running.get()) and attempt.call.hands_off:
            attempt.fail(describe(error))
        raise
    finally:
        _try.reset(token)


async def _run_tool(io: IO, proceed: Proceed, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    def run(edited: Args | None) -> Any:
        return proceed(tool, *args, **kwargs) if edited is None else proceed(tool, **edited)

    named = dict(zip(tool.args_schema.model_fields, args, strict=False)) | kwargs
    return await _ToolCall(io, tool, named, proceed, run).perform(io)


async def _invoke_tool(
    io: IO, proceed: Proceed, tool: CrewStructuredTool, /, input: Any, *args: Any, **kwargs: Any
) -> Any:
    def run(edited: Args | None) -> Any:
        return proceed(tool, input if edited is None else edited, *args, **kwargs)

    return await _ToolCall(io, tool, json.loads(input) if isinstance(input, str) else input, proceed, run).perform(io)


class _ToolCall(Call):
    """`run` calls the wrapped `method`, with a person's arguments or None."""

    def __init__(self, io: IO, tool: BaseTool | CrewStructuredTool, args: Args, method: Proceed, run: Proceed) -> None:
        original = getattr(tool, "_original_tool", None) or tool
        # An MCP tool's name begins with its server's address.
        known_as = [tool.name, getattr(original, "original_tool_name", None), getattr(original, "func", None)]
        super().__init__(sanitize_tool_name(tool.name), args, None, known_as=known_as, target=original, method=method)
        self.hands_off = isinstance(original, BaseAgentTool)
        self.one_request = isinstance(original, MCPNativeTool | MCPToolWrapper)
        self._io, self._tool, self._run = io, tool, run

    def identify(self) -> str:
        current = _try.get()
        return current.call_id(self.tool, self.args) if current else super().identify()

    async def start(self, edited: Args | None) -> Any:
        # CrewAI refuses both too, but in ways that a tool's body can also fail.
        tool = self._tool
        if tool.max_usage_count is not None and tool.current_usage_count >= tool.max_usage_count:
            raise NotDone(f"{self.tool} has reached its usage limit of {tool.max_usage_count}.")
        try:
            if tool.args_schema:
                tool.args_schema.model_validate(self.args if edited is None else edited)
        except ValueError as error:
            raise NotDone(f"The arguments of {self.tool} are not valid: {error}") from error
        value = await self.execute(edited)
        # Some of CrewAI's methods return an async tool's work before it has begun.
        return await self._io.finish(value) if inspect.iscoroutine(value) else value

    async def execute(self, edited: Args | None) -> Any:
        return await self._run(edited)

    def declined(self, why: Declined | NotDone) -> Any:
        # An exception would have CrewAI call the tool again, and a person asked each time.
        return ToolFailure(message=str(why))

    def error_in(self, value: Any) -> str | None:
        if isinstance(value, ToolFailure):
            return value.message
        # This bridge returns a failure to connect as text.
        attempt = running.get()
        return str(value) if isinstance(self.target, MCPToolWrapper) and attempt and not attempt.requests else None
