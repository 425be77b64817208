"""What a program declares of its tools, and which of that applies to a tool that is called."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from types import FunctionType
from typing import Any, Literal, get_args
from weakref import WeakSet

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


@dataclass(frozen=True)
class Declaration:
    name: str
    effect: Effect
    options: Tool
    # Nothing but its name was ever given, so it may be any kind of tool.
    only_named: bool

    @property
    def strict(self) -> bool:
        """Whether it must never run without Dizgin's word."""
        return self.effect == "irreversible" or self.options.key is not None


_declared: dict[str, Declaration] = {}
# The plain functions given to `attach`. A framework may make a tool of another name from one.
_functions: WeakSet[object] = WeakSet()


def folded(name: str) -> str:
    """A name without its case, accents and punctuation, all of which frameworks change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())) or name


def declare(effect: Effect, entry: object, can_gate: Callable[[object], bool] = callable) -> None:
    """Remembers a tool by its name. Declaring it again never takes its key away."""
    options = entry if isinstance(entry, Tool) else Tool(entry)
    tool, name = options.tool, _name_of(options.tool)
    new = Declaration(name, effect, options, only_named=isinstance(tool, str))
    if effect == "read" and options.key is not None:
        raise ValueError(f"The tool {name} is declared a read, and a read has no key. Declare it a write.")
    if new.strict and not (new.only_named or can_gate(tool)):
        raise TypeError(
            f"{name} is a {type(tool).__name__}, which this adapter cannot hold back, so it cannot be irreversible "
            "or have a key. List a tool that the framework runs in this program."
        )
    if earlier := _declared.get(folded(name)):
        if earlier.effect != effect:
            raise ValueError(f"The tool {name} is declared both {earlier.effect} and {effect}. A name has one effect.")
        options = replace(options, key=options.key or earlier.options.key) if options is entry else earlier.options
        new = replace(new, options=options, only_named=new.only_named and earlier.only_named)
    _declared[folded(name)] = new


def declare_all(
    read: Iterable[object], write: Iterable[object], irreversible: Iterable[object], can_gate: Callable[[object], bool]
) -> None:
    """Takes the lists of `attach`. `can_gate` says whether the adapter gates an object of its framework."""
    for effect, entries in zip(get_args(Effect), (read, write, irreversible), strict=True):
        if isinstance(entries, str | Mapping) or hasattr(entries, "name"):
            raise TypeError(f"{effect}= takes a list, such as {effect}=[my_tool].")
        for entry in entries:
            function = _function_of(entry.tool if isinstance(entry, Tool) else entry)
            declare(effect, entry, callable if function else can_gate)
            if function:
                _functions.add(function)


def _function_of(tool: object) -> FunctionType | None:
    function = getattr(tool, "__func__", tool)
    return function if isinstance(function, FunctionType) else None


def _name_of(tool: object) -> str:
    name = tool if isinstance(tool, str) else getattr(tool, "name", None) or getattr(tool, "__name__", None)
    if not isinstance(name, str) or isinstance(tool, type):
        raise TypeError(f"{tool!r} is neither a tool nor a tool's name. For a class, pass an instance.")
    return name


def find(*known_as: object) -> Declaration | None:
    """The strictest declaration of a tool, from all of its names and the function that it runs."""
    names = (each if isinstance(each, str) else _listed_name(each) for each in known_as)
    found = [_declared[key] for key in map(folded, filter(None, names)) if key in _declared]
    if not found:
        return None
    strictest = max(found, key=lambda each: get_args(Effect).index(each.effect))
    key = next(filter(None, (each.options.key for each in (strictest, *found))), None)
    return replace(strictest, options=replace(strictest.options, key=key))


def _listed_name(tool: object) -> str | None:
    function = _function_of(tool)
    return function.__name__ if function and function in _functions else None


def strict_declarations() -> list[Declaration]:
    return [declaration for declaration in list(_declared.values()) if declaration.strict]
