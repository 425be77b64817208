"""Plain functions as tools, for programs without a framework."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from dizgin import _admits
from dizgin._declarations import Args, Effect, Tool, declare
from dizgin._errors import Declined, NotDone
from dizgin._io import IO, Proceed, around
from dizgin._tools import Call

F = TypeVar("F", bound=Callable[..., Any])

_decorated: set[str] = set()
_admits.finders.add(lambda _: _decorated)


def tool(
    effect: Effect,
    *,
    key: str | Callable[[Args], object] | None = None,
    poll: bool = False,
    repeatable: bool = False,
    timeout: float = 600,
) -> Callable[[F], F]:
    """Puts a function's calls through Dizgin, with Tool's options.

    A call that is not allowed raises Declined. One that has already happened returns its recorded result, as JSON data.
    """
    if effect not in ("read", "write", "irreversible"):
        raise ValueError('Name the effect: @dizgin.tool("read"), "write" or "irreversible".')

    def decorate(function: F) -> F:
        declare(effect, Tool(function, key=key, poll=poll, repeatable=repeatable, timeout=timeout))
        _decorated.add(function.__name__)
        signature = inspect.signature(function)

        async def guard(io: IO, proceed: Proceed, /, *args: Any, **kwargs: Any) -> Any:
            return await _FunctionCall(function.__name__, proceed, signature.bind(*args, **kwargs)).perform(io)

        return cast(F, around(function, guard))

    return decorate


class _FunctionCall(Call):
    def __init__(self, name: str, proceed: Proceed, bound: inspect.BoundArguments) -> None:
        bound.apply_defaults()
        super().__init__(name, {k: v for k, v in bound.arguments.items() if k != "self"}, None)
        self._proceed, self._bound = proceed, bound

    async def execute(self, edited: Args | None) -> Any:
        # What the person left alone keeps its Python type.
        changes = {k: v for k, v in (edited or {}).items() if k in self.args and v != self.args[k]}
        bound = inspect.BoundArguments(self._bound.signature, self._bound.arguments.copy())
        bound.arguments.update(changes)
        return await self._proceed(*bound.args, **bound.kwargs)

    def declined(self, why: Declined | NotDone) -> Any:
        raise why

    def recorded(self, result: Any) -> Any:
        return result

    def noted(self, value: Any, note: str) -> Any:
        return value
