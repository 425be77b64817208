"""The way of one tool call through admission and the effect record."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from dizgin._declarations import Args, Tool, find, folded
from dizgin._errors import Declined, DizginError, Invalid, NotDone
from dizgin._io import IO
from dizgin._server import Answer, describe, log, one_line, plain
from dizgin._session import Session, Suspend, agent_name, session


@dataclass
class Attempt:
    """One execution of an admitted call. Frameworks turn errors into results, so each is noted where it arises."""

    call: "Call"
    args: Args
    # The server gives one to each write, and to nothing else.
    idempotency_key: str | None
    error: str | None = None
    # Whether that error certainly came before any change.
    sure: bool = False
    # Another tool's NotDone, which says nothing of this one.
    foreign: NotDone | None = None
    # The latest result of each MCP request.
    requests: dict[str, Any] = field(default_factory=dict)

    def changed_nothing(self, error: BaseException) -> bool:
        return self.sure or (error is not self.foreign and self.call.changed_nothing(error))

    def begin(self) -> None:
        """Forgets the error, since the tool goes on in spite of it."""
        self.error, self.sure = None, False

    def fail(self, error: str | None, sure: bool = False) -> None:
        """Notes an error, if there is one. The first is kept, since later ones only reword it."""
        if self.error is None and error is not None:
            self.error, self.sure = error, sure


running: ContextVar[Attempt | None] = ContextVar("dizgin_running", default=None)
# The wrapped methods that the running attempt is inside of.
entered: ContextVar[tuple[object, ...]] = ContextVar("dizgin_entered", default=())


def idempotency_key() -> str | None:
    """Inside a write, a key that is the same for every attempt at it. Pass it on to the service that you call."""
    attempt = running.get()
    return attempt.idempotency_key if attempt else None


class Call(ABC):
    """One call of a tool. A subclass says how its framework runs it and words its results.

    Args:
        name: What the model calls the tool.
        known_as: Its other names, and the function that it runs.
        target: The framework's object for the tool.
        method: The wrapped method that was called. One call passes several, and is admitted at the first.
    """

    suspend: Suspend | None = None
    # A handoff or a delegation shows in the model traffic, so it is admitted only if it is declared.
    hands_off = False
    # The tool does nothing but make one MCP request.
    one_request = False

    def __init__(
        self,
        name: str,
        args: Args,
        call_id: str | None,
        *,
        known_as: Iterable[object] = (),
        target: object = None,
        method: object = None,
    ) -> None:
        self.tool, self.args, self.id = name, plain(args), call_id
        self.target, self._method = target, method
        declaration = find(name, *known_as)
        # None if nobody declared the tool: the server then takes it for a write.
        self.effect = declaration.effect if declaration else None
        self.options = declaration.options if declaration else Tool(name)
        self.strict = bool(declaration and declaration.strict)

    @abstractmethod
    async def execute(self, edited: Args | None) -> Any:
        """Calls the wrapped method, with a person's arguments if there are any."""

    async def start(self, edited: Args | None) -> Any:
        """Executes the call once it is admitted. It raises NotDone for one that can be refused beforehand."""
        return await self.execute(edited)

    @abstractmethod
    def declined(self, why: Declined | NotDone) -> Any:
        """What the agent gets for a call that was not allowed, or that says it changed nothing."""

    def identify(self) -> str:
        """What is the same whenever the program makes this very call."""
        return self.id or uuid.uuid4().hex

    def record(self, value: Any) -> Any:
        """The tool's result as JSON data."""
        return plain(value)

    def recorded(self, result: Any) -> Any:
        """What the agent gets for a call that had already happened."""
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)

    def noted(self, value: Any, note: str) -> Any:
        """The tool's result, with a note for the model if it has room for one."""
        return f"{value}\n{note}" if isinstance(value, str) else value

    def error_in(self, value: Any) -> str | None:
        """The error that the tool reported in its result."""
        return None

    def changed_nothing(self, error: BaseException) -> bool:
        return isinstance(error, NotDone)

    def must_propagate(self, error: BaseException) -> bool:
        """Whether the exception steers the program, so that it cannot wait for a person."""
        return not isinstance(error, Exception)

    async def perform(self, io: IO) -> Any:
        outer = running.get()
        if outer and self._is_part_of(outer):
            return await self._execute_within(outer)
        try:
            return await self._perform(io)
        except NotDone as error:
            if outer:
                outer.foreign = error
            return self.declined(error)

    def _is_part_of(self, attempt: Attempt) -> bool:
        if self.target is not None and self.target is attempt.call.target:
            return self._method not in entered.get()  # or else the tool calls itself
        same_args = all(self.args.get(name) == value for name, value in attempt.args.items())
        return folded(self.tool) == folded(attempt.call.tool) and same_args

    async def _execute_within(self, attempt: Attempt) -> Any:
        token = entered.set((*entered.get(), self._method))
        attempt.begin()
        try:
            value = await self.execute(None)
        except BaseException as error:
            attempt.fail(describe(error))
            raise
        finally:
            entered.reset(token)
        attempt.fail(self.error_in(value))
        return value

    async def _perform(self, io: IO) -> Any:
        run = session.get()
        if (self.hands_off and self.effect is None) or (run is None and self.effect == "read"):
            return await self.execute(None)
        if run is None:
            raise DizginError(
                "no_run",
                f"The tool {self.tool} may write, so it runs only inside `with dizgin.run(...)`. "
                "Start a thread of your own through contextvars.copy_context().run.",
            )
        call_id = self.identify()
        while True:
            claim = {"id": call_id, "claim": uuid.uuid4().hex}
            try:
                answer = await run.admit(io, "tool-calls", claim | self._request(), self.suspend)
            except Invalid as error:
                return self.declined(Declined(error.reason, error.message))
            if answer["decision"] == "result":
                return self._from_record(answer)
            if answer["decision"] == "refused":
                return self.declined(Declined(answer["reason"], answer["message"]))
            edited = answer["args"] if answer.get("edited") else None
            attempt = Attempt(self, self.args if edited is None else edited, answer.get("idempotency_key"))
            try:
                value = await self._execute_admitted(attempt, edited)
            except BaseException as error:
                in_doubt = await self._report_error(io, run, claim, describe(error), attempt.changed_nothing(error))
                if not in_doubt or self.must_propagate(error):
                    raise
            else:
                if attempt.error is None:
                    await self._report_success(io, run, claim, value)
                    return value
                if not await self._report_error(io, run, claim, attempt.error, attempt.sure):
                    return value

    def _request(self) -> Answer:
        options = self.options
        return ({"effect": self.effect} if self.effect else {}) | {
            "tool": self.tool,
            "args": self.args,
            "agent": agent_name(),
            "key": self._business_key(),
            "poll": options.poll,
            "repeatable": options.repeatable,
            "timeout_seconds": options.timeout,
        }

    def _business_key(self) -> str:
        key = self.options.key
        if key is None:
            return ""
        value = self.args.get(key) if isinstance(key, str) else key(self.args)
        if value is None or value == "":
            raise Invalid("invalid_input", f"{self.tool} needs {key if isinstance(key, str) else 'its key'}.")
        # To a tool, 7, 7.0 and "7" are one order.
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    def _from_record(self, answer: Answer) -> Any:
        match answer:
            case {"already_made": True, "result": {"note": str(note), "result": earlier}}:
                if self.effect is None:
                    log.warning("%s was not run again. If it only reads, list it under read= in attach.", self.tool)
                return self.noted(self.recorded(earlier), f"({note})")
        return self.recorded(answer.get("result"))

    async def _execute_admitted(self, attempt: Attempt, edited: Args | None) -> Any:
        tokens = running.set(attempt), entered.set((self._method,))
        try:
            value = await self.start(edited)
            attempt.fail(self.error_in(value))
        finally:
            running.reset(tokens[0])
            entered.reset(tokens[1])
        if edited is None:
            return value
        return self.noted(value, f"(A person changed the arguments to {json.dumps(edited, ensure_ascii=False)}.)")

    async def _report_error(self, io: IO, run: Session, claim: Answer, error: str, sure: bool) -> bool:
        """Gives whether the call is left in doubt. The model must not hear that a write failed until that is known."""
        report = claim | {"status": "failed" if sure else "unknown", "error": one_line(error)}
        try:
            answer = await run.server.ask(io, run.path("tool-calls/settle"), report)
        except DizginError as unreported:
            run.failure = unreported
            return True
        return bool(answer["decision"] == "wait")

    async def _report_success(self, io: IO, run: Session, claim: Answer, value: Any) -> None:
        # The tool has run, so nothing here may pass for its failure.
        try:
            least = claim | {"status": "succeeded", "result": "Done. The result could not be recorded."}
            await run.report(io, "tool-calls/settle", least | {"result": self.record(value)}, least)
        except Exception as unreported:
            log.warning("%s ran, but its result was not recorded. %s", self.tool, unreported)
