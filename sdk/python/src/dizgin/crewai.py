"""The adapter for CrewAI.

It wraps the tools themselves rather than using CrewAI's tool hooks: an error in a hook lets the tool run, and in text
mode CrewAI calls a tool that raised several more times between one pair of hooks.
"""

import json
from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.base_tool import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name

from crewai import Agent, Task
from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Proceed, wrap
from dizgin._session import agent, session
from dizgin._tools import Args, Call, declare_all

__all__ = ["attach"]


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every CrewAI agent and tool of this process. A tool that is not listed counts as a write."""
    declare_all(read, write, irreversible, sanitize_tool_name)
    wrap(Agent, _execute_task, "execute_task", "aexecute_task")
    wrap(Agent, _as_agent, "kickoff", "kickoff_async")
    _wrap_tools()


def _wrap_tools() -> None:
    wrap(BaseTool, _run_tool, "run", "arun", overrides=True)
    wrap(CrewStructuredTool, _invoke_tool, "invoke", "ainvoke", overrides=True)


@dataclass
class _Attempt:
    """One try at a task, with the work that it delegates. After an error CrewAI starts the task over, so a call is
    known by how often this try has made it: the next try then gets the recorded results of the writes."""

    task: str
    made: Counter[str] = field(default_factory=Counter)

    def call_id(self, tool: str, args: Args) -> str:
        call = json.dumps([tool, args], sort_keys=True)
        self.made[call] += 1
        return f"{self.task}/{self.made[call]}"


_attempt: ContextVar[_Attempt | None] = ContextVar("dizgin_attempt", default=None)


async def _as_agent(io: IO, proceed: Proceed, worker: Agent, /, *args: Any, **kwargs: Any) -> Any:
    _wrap_tools()  # a tool's class may be newer than attach
    token = agent.set(worker.role)
    try:
        return await proceed(worker, *args, **kwargs)
    finally:
        agent.reset(token)


async def _execute_task(io: IO, proceed: Proceed, worker: Agent, /, task: Task, *args: Any, **kwargs: Any) -> Any:
    if (run := session.get()) and run.failure:
        raise run.failure
    outer = _attempt.get()
    token = _attempt.set(outer if outer and outer.task != str(task.id) else _Attempt(str(task.id)))
    try:
        return await _as_agent(io, proceed, worker, task, *args, **kwargs)
    finally:
        _attempt.reset(token)


async def _run_tool(io: IO, proceed: Proceed, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(tool, BaseAgentTool):  # a delegation, which the traffic shows
        return await proceed(tool, *args, **kwargs)
    named = dict(zip(tool.args_schema.model_fields, args, strict=False)) | kwargs
    call = _ToolCall(
        tool, named, lambda edited: proceed(tool, *args, **kwargs) if edited is None else proceed(tool, **edited)
    )
    return await call.perform(io)


async def _invoke_tool(
    io: IO, proceed: Proceed, tool: CrewStructuredTool, /, input: Any, *args: Any, **kwargs: Any
) -> Any:
    if isinstance(tool._original_tool, BaseAgentTool):
        return await proceed(tool, input, *args, **kwargs)
    named = json.loads(input) if isinstance(input, str) else input
    call = _ToolCall(tool, named, lambda edited: proceed(tool, input if edited is None else edited, *args, **kwargs))
    return await call.perform(io)


class _ToolCall(Call):
    def __init__(self, tool: BaseTool | CrewStructuredTool, args: Args, proceed: Proceed) -> None:
        super().__init__(sanitize_tool_name(tool.name), args, None)
        if attempt := _attempt.get():
            self.id = attempt.call_id(self.tool, self.args)
        self._schema, self._proceed = tool.args_schema, proceed

    async def execute(self, edited: Args | None) -> Any:
        # As exceptions, these two would have CrewAI call the tool again, and a person asked each time.
        try:
            if self._schema:
                self._schema.model_validate(self.args if edited is None else edited)
        except ValueError as error:
            return ToolFailure(message=f"The arguments of {self.tool} are not valid: {error}")
        try:
            return await self._proceed(edited)
        except NotDone as error:
            return ToolFailure(message=str(error))

    def declined(self, why: Declined) -> Any:
        return ToolFailure(message=str(why))

    def error_in(self, value: Any) -> str | None:
        return value.message if isinstance(value, ToolFailure) else None
