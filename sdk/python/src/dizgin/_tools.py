"""What a program declares of its tools, and the way of one call through admission and the effect record."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from dizgin._errors import Declined, DizginError, Invalid, NotDone
from dizgin._io import IO
from dizgin._server import Answer, describe, log, plain
from dizgin._session import Session, Suspend, agent_name, session

Effect = Literal["read", "write", "irreversible"]
Args = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """A tool, or its name, with options. It stands wherever `attach` takes a tool.

    Args:
        key: The argument that names the thing done, or a function of the arguments that does. One key runs once for
            a tenant, across runs.
        poll: The tool is meant to be asked again and again.
        repeatable: The same write may be made twice in a row.
        timeout: Seconds after which a write that has not reported back goes to a person.
    """

    tool: object
    _: KW_ONLY
    key: str | Callable[[Args], object] | None = None
    poll: bool = False
    repeatable: bool = False
    timeout: float = 600


_declared: dict[str, tuple[Effect, Tool]] = {}


def declare(effect: Effect, tools: Iterable[object], spell: Callable[[str], str] = str) -> None:
    """Remembers tools by name. `spell` gives a name as the framework shows it to the model."""
    if isinstance(tools, str) or hasattr(tools, "name"):
        raise TypeError(f"{effect}= takes a list, such as {effect}=[my_tool].")
    for entry in tools:
        options = entry if isinstance(entry, Tool) else Tool(entry)
        name = spell(_name_of(options.tool))
        earlier, _ = _declared.get(name, (effect, None))
        if earlier != effect:
            raise ValueError(f"The tool {name} is declared both {earlier} and {effect}. A name has one effect.")
        _declared[name] = effect, options


def declare_all(
    read: Iterable[object], write: Iterable[object], irreversible: Iterable[object], spell: Callable[[str], str] = str
) -> None:
    declare("read", read, spell)
    declare("write", write, spell)
    declare("irreversible", irreversible, spell)


def _name_of(tool: object) -> str:
    name = tool if isinstance(tool, str) else getattr(tool, "name", None) or getattr(tool, "__name__", None)
    if not isinstance(name, str) or isinstance(tool, type):
        raise TypeError(f"{tool!r} is neither a tool nor a tool's name. For a class, pass an instance.")
    return name


class _Running(NamedTuple):
    tool: str
    args: Args
    idempotency_key: str | None


_running: ContextVar[_Running | None] = ContextVar("dizgin_running", default=None)


def idempotency_key() -> str | None:
    """Inside a write, a key that is the same for every attempt at it. Pass it on to the service that you call."""
    running = _running.get()
    return running.idempotency_key if running else None


class Call(ABC):
    """One call of a tool. A subclass says how its framework runs it and words its results."""

    suspend: Suspend | None = None
    # None if nobody declared the tool: the server then takes it for a write.
    effect: Effect | None

    def __init__(self, tool: str, args: Args, call_id: str | None) -> None:
        self.tool, self.args = tool, plain(args)
        self.effect, self.options = _declared.get(tool, (None, Tool(tool)))
        self.id = call_id or uuid.uuid4().hex

    @abstractmethod
    async def execute(self, edited: Args | None) -> Any:
        """Runs the tool, with a person's arguments if there are any."""

    @abstractmethod
    def declined(self, why: Declined) -> Any:
        """What the agent gets for a call that was not allowed."""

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

    async def perform(self, io: IO) -> Any:
        run, outer = session.get(), _running.get()
        if outer and outer.tool == self.tool and all(self.args.get(k) == v for k, v in outer.args.items()):
            return await self.execute(None)  # the admitted call, passing a second wrapper
        if run is None and self.effect == "read":
            return await self.execute(None)
        if run is None:
            raise DizginError(
                "no_run",
                f"The tool {self.tool} may write, so it runs only inside `with dizgin.run(...)`. "
                "Start a thread of your own through contextvars.copy_context().run.",
            )
        while True:
            claim = {"id": self.id, "claim": uuid.uuid4().hex}
            try:
                answer = await run.admit(io, "tool-calls", claim | self._request(), self.suspend)
            except Invalid as error:
                return self.declined(Declined(error.reason, error.message))
            if answer["decision"] == "result":
                return self.recorded(answer.get("result"))
            if answer["decision"] == "refused":
                return self.declined(Declined(answer["reason"], answer["message"]))
            try:
                value = await self._execute_admitted(answer)
            except BaseException as error:
                if await self._left_to_a_person(io, run, claim, error):
                    continue
                raise
            await self._settle(io, run, claim, value)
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

    async def _execute_admitted(self, answer: Answer) -> Any:
        edited = answer["args"] if answer.get("edited") else None
        token = _running.set(
            _Running(self.tool, self.args if edited is None else edited, answer.get("idempotency_key"))
        )
        try:
            value = await self.execute(edited)
        finally:
            _running.reset(token)
        if edited is None:
            return value
        return self.noted(value, f"(A person changed the arguments to {json.dumps(edited, ensure_ascii=False)}.)")

    async def _left_to_a_person(self, io: IO, run: Session, claim: Answer, error: BaseException) -> bool:
        """Reports an exception. The model must not hear that a write failed while that is not known."""
        certain = self.changed_nothing(error)
        report = claim | {"status": "failed" if certain else "unknown", "error": describe(error)}
        try:
            answer = await run.server.ask(io, run.path("tool-calls/settle"), report)
        except DizginError as unreported:
            run.failure = unreported
            return isinstance(error, Exception)
        return answer["decision"] == "wait" and isinstance(error, Exception)

    async def _settle(self, io: IO, run: Session, claim: Answer, value: Any) -> None:
        # The tool has run, so nothing here may pass for its failure.
        try:
            if (error := self.error_in(value)) is not None:
                least = claim | {"status": "failed"}
                whole = least | {"error": error}
            else:
                least = claim | {"status": "succeeded", "result": "Done. The result could not be recorded."}
                whole = least | {"result": self.record(value)}
            await run.report(io, "tool-calls/settle", whole, least)
        except Exception as unreported:
            log.warning("%s ran, but its result was not recorded. %s", self.tool, unreported)
