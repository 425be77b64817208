"""Lets one coroutine serve blocking and asyncio callers, and puts one around another library's method."""

import asyncio
import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar, cast

import httpx

T = TypeVar("T")

# Loading the trusted certificates takes longer than a request.
_trust = functools.cache(httpx.create_ssl_context)


class IO(Protocol):
    """The two ways to wait. Each request has its own connection, since a pooled one belongs to one event loop."""

    async def sleep(self, seconds: float) -> None: ...

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response: ...

    async def close(self, response: httpx.Response) -> None: ...


class Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        return httpx.request(method, url, verify=_trust(), **options)

    async def close(self, response: httpx.Response) -> None:
        response.close()


class Async:
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        async with httpx.AsyncClient(verify=_trust()) as client:
            return await client.request(method, url, **options)

    async def close(self, response: httpx.Response) -> None:
        await response.aclose()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that was given Blocking. It never suspends, so it needs no event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("A blocking call tried to suspend.")


Proceed = Callable[..., Awaitable[Any]]
Guard = Callable[..., Coroutine[Any, Any, Any]]


def around(function: Callable[..., Any], guard: Guard) -> Callable[..., Any]:
    """Gives a function, async if this one is, that calls guard(io, proceed, *its arguments)."""

    async def proceed(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return block(guard(Blocking(), proceed, *args, **kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await guard(Async(), function, *args, **kwargs)

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else blocking)


def wrap(owner: type, guard: Guard, *methods: str, overrides: bool = False) -> None:
    """Puts guard around methods of a class, once, and if asked around their overrides in today's subclasses."""
    for name in methods:
        method = getattr(owner, name)
        if getattr(method, "_dizgin_guard", None) is not guard:
            guarded = around(method, guard)
            vars(guarded)["_dizgin_guard"] = guard
            setattr(owner, name, guarded)
    subclasses: list[type] = owner.__subclasses__() if overrides else []
    for subclass in subclasses:
        wrap(subclass, guard, *methods, overrides=True)
