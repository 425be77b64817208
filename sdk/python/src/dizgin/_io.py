"""Lets one coroutine serve blocking and asyncio callers, and puts one around another library's method."""

import asyncio
import contextvars
import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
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

    async def finish(self, work: Coroutine[Any, Any, T]) -> T: ...


class Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        return httpx.request(method, url, verify=_trust(), **options)

    async def close(self, response: httpx.Response) -> None:
        response.close()

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        # This thread may already have an event loop.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, lambda: asyncio.run(work)).result()


class Async:
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def request(self, method: str, url: str, **options: Any) -> httpx.Response:
        async with httpx.AsyncClient(verify=_trust()) as client:
            return await client.request(method, url, **options)

    async def close(self, response: httpx.Response) -> None:
        await response.aclose()

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        return await work


def block(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that was given Blocking. It never suspends, so it needs no event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("A blocking call tried to suspend.")


Proceed = Callable[..., Awaitable[Any]]
Guard = Callable[..., Coroutine[Any, Any, Any]]


def around(function: Callable[..., Any], guard: Guard, awaitable: bool = False) -> Callable[..., Any]:
    """Gives a function, async if this one is or with `awaitable`, that calls guard(io, proceed, *its arguments)."""

    async def proceed(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return block(guard(Blocking(), proceed, *args, **kwargs))

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await guard(Async(), function, *args, **kwargs)

    return functools.wraps(function)(awaited if awaitable or inspect.iscoroutinefunction(function) else blocking)


def wrap(owner: Any, guard: Guard, *methods: str, overrides: bool = False) -> None:
    """Puts guard around methods of a class, once. With `overrides`, also in each subclass, old or new."""
    for name in methods:
        if not _wrap_one(owner, guard, name) or not overrides:
            continue
        # An override of an async method may be a plain function that returns an awaitable.
        wrap_override = functools.partial(
            _wrap_override, guard, name, inspect.iscoroutinefunction(getattr(owner, name))
        )
        _for_each_subclass(owner, wrap_override)


def _wrap_one(owner: Any, guard: Guard, name: str, awaitable: bool = False) -> bool:
    """Gives whether it was not wrapped before."""
    method = getattr(owner, name)
    if getattr(method, "_dizgin_guard", None) is guard:
        return False
    guarded = around(method, guard, awaitable)
    vars(guarded)["_dizgin_guard"] = guard
    setattr(owner, name, guarded)
    return True


def _wrap_override(guard: Guard, name: str, awaitable: bool, subclass: type) -> None:
    # These two are not given the instance, which a guard needs.
    if not isinstance(inspect.getattr_static(subclass, name), staticmethod | classmethod):
        _wrap_one(subclass, guard, name, awaitable)


def _for_each_subclass(owner: Any, visit: Callable[[type], None]) -> None:
    earlier = vars(owner).get("__init_subclass__")

    def init_subclass(subclass: type, /, **options: Any) -> None:
        if earlier:
            earlier.__get__(None, subclass)(**options)
        else:
            super(owner, subclass).__init_subclass__(**options)
        visit(subclass)

    owner.__init_subclass__ = classmethod(init_subclass)
    waiting = owner.__subclasses__()
    for subclass in waiting:
        visit(subclass)
        waiting.extend(subclass.__subclasses__())
