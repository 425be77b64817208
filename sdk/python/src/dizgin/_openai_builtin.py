"""The Agents SDK's tools that are not functions: custom, shell, local shell, apply-patch and computer.

The SDK knows these tools by their identity when it resumes a run, so each is replaced only for the call at hand.
"""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    LocalShellCommandRequest,
    ShellActionRequest,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
)
from agents.run_internal import tool_actions
from agents.run_internal.tool_execution import normalize_apply_patch_result, render_shell_outputs
from openai.types.responses import ResponseComputerToolCall

from dizgin._declarations import Args
from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Async, Proceed, wrap
from dizgin._tools import Call

_EDITS = ("create_file", "update_file", "delete_file")


def watch() -> None:
    wrap(tool_actions.CustomToolAction, _custom, "execute")
    wrap(tool_actions.ShellAction, _shell, "execute")
    wrap(tool_actions.LocalShellAction, _local_shell, "execute")
    wrap(tool_actions.ApplyPatchAction, _apply_patch, "execute")
    wrap(tool_actions.ComputerAction, _computer, "_execute_action_and_capture")


class _BuiltInCall(Call):
    """`run` takes a person's arguments or None, and may be async. `kind` is the name of the tool's type."""

    def __init__(self, name: str, kind: str, args: Args, call_id: str | None, run: Callable[[Any], Any]) -> None:
        super().__init__(name, {k: v for k, v in args.items() if v is not None}, call_id, known_as=[kind])
        if self.repeats():
            self.options = replace(self.options, repeatable=True)
        self._run = run

    def repeats(self) -> bool:
        """Whether the same call twice in a row is meant."""
        return False

    async def execute(self, edited: Args | None) -> Any:
        result = self._run(edited)
        return await result if inspect.isawaitable(result) else result

    def declined(self, why: Declined | NotDone) -> Any:
        return str(why)


def _with(original: Any, **changes: Any) -> Any:
    """A changed copy. It runs no constructor, since a subclass may have its own."""
    changed = copy.copy(original)
    vars(changed).update(changes)
    return changed


async def _custom(io: IO, proceed: Proceed, /, *, call: Any, **kwargs: Any) -> Any:
    tool = call.custom_tool

    async def invoke(context: Any, text: str) -> Any:
        def run(edited: Args | None) -> Any:
            return tool.on_invoke_tool(context, text if edited is None else _rebuilt(lambda input: input, edited))

        return await _BuiltInCall(tool.name, tool.name, {"input": text}, context.tool_call_id, run).perform(io)

    return await proceed(call=_with(call, custom_tool=_with(tool, on_invoke_tool=invoke)), **kwargs)


def _rebuilt(make: Callable[..., Any], edited: Args) -> Any:
    try:
        return make(**edited)
    except (TypeError, ValueError) as error:
        raise NotDone(f"The arguments that a person gave are not valid: {error}") from error


class _CommandCall(_BuiltInCall):
    def repeats(self) -> bool:
        return not self.strict


class _ShellCall(_CommandCall):
    def declined(self, why: Declined | NotDone) -> Any:
        return ShellResult([ShellCommandOutput(stderr=str(why), outcome=ShellCallOutcome("exit", 1))])

    def record(self, value: Any) -> Any:
        return render_shell_outputs(value.output) if isinstance(value, ShellResult) else str(value)

    def noted(self, value: Any, note: str) -> Any:
        if isinstance(value, ShellResult) and value.output:
            *others, last = value.output
            return replace(value, output=[*others, replace(last, stderr=f"{last.stderr}\n{note}")])
        return super().noted(value, note)

    def error_in(self, value: Any) -> str | None:
        # For an everyday command, such as grep, the exit code is the answer.
        outputs = value.output if isinstance(value, ShellResult) and self.strict else []
        failed = [output for output in outputs if output.status == "timeout" or output.exit_code]
        return render_shell_outputs(failed) if failed else None


async def _shell(io: IO, proceed: Proceed, /, *, call: Any, **kwargs: Any) -> Any:
    tool = call.shell_tool

    async def executor(request: ShellCommandRequest) -> Any:
        def run(edited: Args | None) -> Any:
            if edited is None:
                return tool.executor(request)
            action = _rebuilt(ShellActionRequest, edited)
            if not isinstance(action.commands, list):
                raise NotDone("The commands that a person gave are not a list.")
            # The raw call still holds the model's commands.
            return tool.executor(replace(request, data=replace(request.data, action=action, raw=None)))

        return await _ShellCall(tool.name, "shell", vars(request.data.action), request.data.call_id, run).perform(io)

    return await proceed(
        call=_with(call, shell_tool=_with(tool, executor=executor)) if tool.executor else call, **kwargs
    )


async def _local_shell(io: IO, proceed: Proceed, /, *, call: Any, **kwargs: Any) -> Any:
    tool = call.local_shell_tool

    async def executor(request: LocalShellCommandRequest) -> Any:
        data = request.data

        def run(edited: Args | None) -> Any:
            if edited is None:
                return tool.executor(request)
            action = _rebuilt(type(data.action), edited)
            return tool.executor(replace(request, data=data.model_copy(update={"action": action})))

        return await _CommandCall(tool.name, "local_shell", data.action.model_dump(), data.call_id, run).perform(io)

    return await proceed(call=_with(call, local_shell_tool=_with(tool, executor=executor)), **kwargs)


class _PatchCall(_BuiltInCall):
    async def execute(self, edited: Args | None) -> Any:
        return normalize_apply_patch_result(await super().execute(edited)) or ApplyPatchResult()

    def declined(self, why: Declined | NotDone) -> Any:
        return ApplyPatchResult("failed", str(why))

    def record(self, value: Any) -> Any:
        return value.output or ""

    def recorded(self, result: Any) -> Any:
        return ApplyPatchResult("completed", super().recorded(result))

    def noted(self, value: Any, note: str) -> Any:
        return replace(value, output=super().noted(value.output or "", note))

    def error_in(self, value: Any) -> str | None:
        return (value.output or "The patch failed.") if value.status == "failed" else None


class _Editor:
    """Stands for a tool's editor, and asks before each operation."""

    def __init__(self, tool: Any) -> None:
        self._tool = tool

    async def _edit(self, operation: ApplyPatchOperation) -> Any:
        def run(edited: Args | None) -> Any:
            chosen = operation
            if edited is not None:
                context = {"ctx_wrapper": operation.ctx_wrapper, "call_id": operation.call_id}
                chosen = _rebuilt(ApplyPatchOperation, edited | context)
            if chosen.type not in _EDITS:
                raise NotDone(f"The type that a person gave is not one of {', '.join(_EDITS)}.")
            return getattr(self._tool.editor, chosen.type)(chosen)

        args = {name: getattr(operation, name) for name in ("type", "path", "diff", "move_to")}
        return await _PatchCall(self._tool.name, "apply_patch", args, operation.call_id, run).perform(Async())

    create_file = update_file = delete_file = _edit


async def _apply_patch(io: IO, proceed: Proceed, /, *, call: Any, **kwargs: Any) -> Any:
    tool = call.apply_patch_tool
    return await proceed(call=_with(call, apply_patch_tool=_with(tool, editor=_Editor(tool))), **kwargs)


class _ComputerCall(_BuiltInCall):
    """Its result can only be a screenshot. Where there is none to give, it is None."""

    def repeats(self) -> bool:
        return True

    def declined(self, why: Declined | NotDone) -> Any:
        return None

    def record(self, value: Any) -> Any:
        return "Done."

    def recorded(self, result: Any) -> Any:
        return None

    def noted(self, value: Any, note: str) -> Any:
        return value


async def _computer(io: IO, proceed: Proceed, computer: Any, call: ResponseComputerToolCall) -> Any:
    def with_actions(actions: list[Args]) -> ResponseComputerToolCall:
        return ResponseComputerToolCall.model_validate(call.model_dump() | {"action": None, "actions": actions})

    def run(edited: Args | None) -> Any:
        return proceed(computer, call if edited is None else _rebuilt(with_actions, edited))

    actions = [action.model_dump(exclude_none=True) for action in tool_actions.ComputerAction._iter_actions(call)]
    screen = await _ComputerCall("computer", "computer_use_preview", {"actions": actions}, call.call_id, run).perform(
        io
    )
    return await proceed(computer, with_actions([])) if screen is None else screen
