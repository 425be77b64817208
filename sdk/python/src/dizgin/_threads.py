"""Lets a run follow the work that it gives to a thread pool. A model call there would otherwise escape its budget."""

import concurrent.futures
import contextvars
import functools
from collections.abc import Callable
from typing import Any

from dizgin._io import IO, Proceed, wrap
from dizgin._session import agent, session
from dizgin._tools import entered, running

# Only these are carried over, so that other libraries behave as they would without this package.
_CARRIED: tuple[contextvars.ContextVar[Any], ...] = (session, agent, running, entered)


def watch() -> None:
    wrap(concurrent.futures.ThreadPoolExecutor, _submit, "submit")


async def _submit(io: IO, proceed: Proceed, pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # From Python 3.14 a subclass pickles its work for another interpreter.
    if session.get() and not isinstance(pool, getattr(concurrent.futures, "InterpreterPoolExecutor", ())):
        fn = functools.partial(_call_with, [variable.get() for variable in _CARRIED], fn)
    return await proceed(pool, fn, *args, **kwargs)


def _call_with(values: list[Any], fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_CARRIED, values, strict=True)]
    try:
        return fn(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)
