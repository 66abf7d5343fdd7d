"""The public surface as lines of text. After adding to it, rewrite the snapshot:

uv run --group claude python -m tests.promises.surface
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
from pathlib import Path

import click
import pydantic

import governor
import governor_adapters
from governor._cli.main import main

SNAPSHOT = Path(__file__).with_name("surface.txt")
ADAPTERS = [
    f"governor_adapters.{module.name}"
    for module in pkgutil.iter_modules(governor_adapters.__path__)
    if not module.name.startswith("_")
]
_OPERATORS = ("__call__", "__and__")


def of_module(name):
    module = importlib.import_module(name)
    for member in sorted(module.__all__):
        value, title = getattr(module, member), f"{name}.{member}"
        yield from _of_class(title, value) if inspect.isclass(value) else [_function(title, value)]


def _of_class(title, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("governor")]
    if issubclass(cls, enum.Enum):
        yield from (f"{title}.{each.name} = {each.value!r}" for each in cls)
    if issubclass(cls, pydantic.BaseModel):
        yield f"{title}(*, {', '.join(cls.model_fields)})"
        return
    # An adapter's inherited fields and its hooks are its framework's interface, not ours.
    theirs = {name for base in cls.__mro__ if base not in ours for name in dir(base)}
    fields = (
        [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    has_own_init = any("__init__" in vars(base) for base in ours) and theirs.isdisjoint(fields)
    yield _function(title, cls.__init__) if has_own_init and _is_built_by_users(cls) else title
    yield from (f"{title}.{field}" for field in fields if field not in theirs)
    for name in sorted({name for base in ours for name in vars(base)} - theirs - set(fields)):
        if name.startswith("_") and name not in _OPERATORS:
            continue
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            yield f"{title}.{name}"
        elif inspect.isroutine(member):
            yield _function(f"{title}.{name}", getattr(cls, name))


def _is_built_by_users(cls):
    return cls not in (governor.Run, governor.SyncRun, governor.Classifier)


def _function(title, function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    kind = " async" if inspect.iscoroutinefunction(function) else ""
    return f"{title}{inspect.Signature(bare)}{kind}"


def of_command_line():
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            is_flag = getattr(parameter, "is_flag", False)
            spellings = " ".join(parameter.opts + parameter.secondary_opts)
            yield f"$ governor {name} {spellings}{'' if is_flag else ' VALUE'}"
    yield from (f"$ exit {status} {status.exit_code}" for status in governor.Status)


if __name__ == "__main__":
    lines = [line for name in ("governor", *ADAPTERS) for line in of_module(name)]
    SNAPSHOT.write_text("\n".join([*lines, *of_command_line(), ""]))
