"""The open run of the code that is executing, and waiting for its admissions."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dizgin._errors import DizginError, Invalid, Stopped, Waiting
from dizgin._io import IO
from dizgin._server import Answer, Server, log

_POLL_SECONDS = 30.0
# A server that is shutting down holds no request.
_BETWEEN_POLLS_SECONDS = 0.1

Suspend = Callable[[dict[str, str]], None]


@dataclass
class Session:
    server: Server
    id: str
    name: str
    # What names the run on a model call.
    headers: dict[str, str]
    wait: float | None
    # Once set, nothing more is allowed: frameworks swallow errors and try again.
    failure: DizginError | None = None
    # What a framework has suspended, by tool call; "" stands for model calls.
    suspended: dict[str, Waiting] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"{self.server.url}/runs/{self.id}"

    def path(self, endpoint: str) -> str:
        return f"/runs/{self.id}/{endpoint}"

    def stopped(self, answer: Answer) -> Stopped:
        return Stopped(answer["reason"], answer["message"], self.url)

    async def report(self, io: IO, endpoint: str, whole: Answer, least: Answer) -> Answer:
        """Tells the server what happened: all of it, or the least if a value is too large or too deep."""
        try:
            return await self.server.ask(io, self.path(endpoint), whole)
        except Invalid as error:
            log.warning("A value was left out of the record. %s", error)
            return await self.server.ask(io, self.path(endpoint), least)

    async def admit(self, io: IO, endpoint: str, body: Any = None, suspend: Suspend | None = None) -> Answer:
        """Asks until the decision is neither to wait nor to stop. `suspend` raises a framework's own pause."""
        with self._failing():
            return await self._admit(io, endpoint, body, suspend)

    async def wait_to_resend(self, io: IO, refused: Any, since: float, suspend: Suspend | None = None) -> None:
        """Returns when a model call, first sent at `since`, may go again. `refused` is its last response, if any."""
        if refused is None or "X-Dizgin-Held" not in refused.headers:
            await self.admit(io, "admission", suspend=suspend)
        else:
            # The run itself may go on. The gateway holds each new sending for as long as it held the last.
            waiting = Waiting(refused.headers["X-Dizgin-Reason"], "A call in the model's answer is held.", self.url)
            log.warning("Waiting. %s", waiting)
            if time.monotonic() >= since + self._patience(suspend):
                with self._failing():
                    self._give_up("", waiting, suspend)
        # Another node may not have seen a lifted switch yet.
        await io.sleep(_BETWEEN_POLLS_SECONDS)

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except Invalid:
            raise
        except DizginError as error:
            self.failure = error
            raise

    def _patience(self, suspend: Suspend | None) -> float:
        return self.wait if self.wait is not None else 0 if suspend else math.inf

    def _give_up(self, subject: str, waiting: Waiting, suspend: Suspend | None) -> NoReturn:
        if suspend:
            self.suspended[subject] = waiting
            suspend({"reason": waiting.reason, "message": waiting.message, "run": self.name, "url": self.url})
        raise waiting

    async def _admit(self, io: IO, endpoint: str, body: Any, suspend: Suspend | None) -> Answer:
        until, hold, told = time.monotonic() + self._patience(suspend), 0.0, ""
        subject = body["id"] if body else ""
        while not self.failure:
            answer = await self.server.ask(io, self.path(endpoint), body, hold=hold)
            if answer["decision"] == "stopped":
                raise self.stopped(answer)
            if answer["decision"] != "wait":
                self.suspended.pop(subject, None)
                return answer
            waiting = Waiting(answer["reason"], answer["message"], self.url)
            if waiting.reason != told:
                told = waiting.reason
                log.warning("Waiting. %s", waiting)
            left = until - time.monotonic() if answer["on"] in ("person", "switch") else math.inf
            if left <= 0:
                self._give_up(subject, waiting, suspend)
            if hold:
                await io.sleep(_BETWEEN_POLLS_SECONDS)
            hold = min(left, _POLL_SECONDS)
        raise self.failure


# Context variables follow a run into its tasks and the frameworks' threads, and never into another run's.
session: ContextVar[Session | None] = ContextVar("dizgin_session", default=None)
agent: ContextVar[str] = ContextVar("dizgin_agent", default="")

# For frameworks that keep the agent's name in a context of their own.
agent_finders: set[Callable[[], str]] = set()


def agent_name() -> str:
    """The agent that is at work, as one line that fits the server's 200 bytes."""
    name = agent.get() or next(filter(None, (find() for find in agent_finders)), "")
    return " ".join(name.split()).encode(errors="replace")[:200].decode(errors="ignore")
