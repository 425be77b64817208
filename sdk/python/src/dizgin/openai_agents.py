"""The adapter for the OpenAI Agents SDK."""

import copy
import json
from collections.abc import Iterable
from typing import Any

from agents import Agent, FunctionTool, ModelBehaviorError, ToolTimeoutError
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from dizgin._errors import Declined, DizginError, NotDone
from dizgin._io import IO, Async, Proceed, wrap
from dizgin._session import agent
from dizgin._tools import Args, Call, declare_all

__all__ = ["attach"]


def attach(*, read: Iterable[object] = (), write: Iterable[object] = (), irreversible: Iterable[object] = ()) -> None:
    """Guards every agent of this process, with its tools. A tool that is not listed counts as a write."""
    declare_all(read, write, irreversible)
    wrap(Agent, _begin_turn, "get_all_tools")


async def _begin_turn(io: IO, proceed: Proceed, worker: Agent[Any], /, *args: Any, **kwargs: Any) -> Any:
    # The runner asks for an agent's tools before each of its turns.
    agent.set(worker.name)
    tools = await proceed(worker, *args, **kwargs)
    return [_gated(tool) if isinstance(tool, FunctionTool) and not tool._is_agent_tool else tool for tool in tools]


def _gated(tool: FunctionTool) -> FunctionTool:
    """A copy that asks first. Its errors and timeouts reach Dizgin before the SDK words them for the model."""
    bare = set_function_tool_failure_error_function(copy.copy(tool), None)
    bare.timeout_behavior = "raise_exception"

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        try:
            return await _ToolCall(bare, context, arguments).perform(Async())
        except DizginError:
            raise
        except NotDone as error:
            return str(error)
        except Exception as error:
            if isinstance(error, ToolTimeoutError) and tool.timeout_behavior == "raise_exception":
                raise
            worded = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if worded is None:
                raise
            return worded

    gated = copy.copy(tool)
    gated.on_invoke_tool, gated.timeout_seconds = invoke, None  # waiting for a person is no part of the tool's time
    return gated


class _ToolCall(Call):
    def __init__(self, tool: FunctionTool, context: ToolContext[Any], arguments: str) -> None:
        super().__init__(tool.name, json.loads(arguments or "{}"), context.tool_call_id)
        self._tool, self._context, self._arguments = tool, context, arguments

    async def execute(self, edited: Args | None) -> Any:
        arguments = self._arguments if edited is None else json.dumps(edited)
        return await invoke_function_tool(function_tool=self._tool, context=self._context, arguments=arguments)

    def declined(self, why: Declined) -> Any:
        return str(why)

    def changed_nothing(self, error: BaseException) -> bool:
        unfit = isinstance(error, ModelBehaviorError) and error.message.startswith("Invalid JSON input")
        return super().changed_nothing(error) or unfit
