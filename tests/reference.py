"""Writes the API reference from the source's signatures and docstrings:

uv run python -m tests.reference
"""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """\
# API reference

Every public name, written out from the source by `uv run python -m tests.reference`. Anything else
is private. A method that is marked "or `_sync`" has a blocking twin with the same arguments.
"""
# The rest are in the order of `__all__`.
FIRST = ["Governor", "Run", "SyncRun", "current_run", "Step", "ToolCall", "Usage", "Outcome"]


def render():
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "adapters"], allow_inspection=False)
    core, adapters = loader.load("governor"), loader.load("governor_adapters")
    names = dict.fromkeys([*FIRST, *core.exports])
    parts = [INTRODUCTION, "## governor\n", *(_entry(core[name], name) for name in names)]
    for name, module in sorted(adapters.modules.items()):
        if not (name.startswith("_") or module.is_alias):
            parts.append(f"## {module.path}\n")
            parts += [_entry(module[each], f"{name}.{each}") for each in module.exports]
    return "\n".join(parts)


def _entry(item, title):
    assert item.docstring, f"{item.path} needs a docstring"
    lines = [f"### {title}\n"]
    if item.is_function:
        lines.append(f"`{_signature(item.name, item)}`\n")
    elif (init := item.members.get("__init__")) and "dataclass" not in item.labels:
        lines.append(f"`{_signature(item.name, init)}`\n")
    lines.append(_prose(item.docstring) + "\n")
    if item.is_class and item.name != "SyncRun":  # its members are those of Run
        members = list(_members(item))
        if plain := [shown for shown, about in members if not about]:
            lines.append(f"It has {', '.join(plain)}.\n")
        if described := [f"- {shown}: {about}" for shown, about in members if about]:
            lines += [*described, ""]
    return "\n".join(lines)


def _prose(docstring):
    parts = []
    for section in docstring.parse("google", warnings=False):
        if section.kind.value == "parameters":
            parts.append("\n".join(f"- `{a.name}`: {_line(a.description)}" for a in section.value))
        else:
            parts.append(section.value)
    return "\n\n".join(parts)


def _members(cls):
    # A private base lends its members. A public one has an entry of its own.
    bases = [base for base in cls.mro() if base.name.startswith("_")]
    members = {name: each for owner in (cls, *bases) for name, each in owner.members.items()}
    for name, member in members.items():
        is_twin = name.endswith("_sync") and name.removesuffix("_sync") in members
        if is_twin or name == "model_config" or (name.startswith("_") and name != "__call__"):
            continue
        about = _line(member.docstring.value) if member.docstring else ""
        # Arguments describe what `__init__` sets, and a bare method is a framework's hook.
        is_argument = member.labels == {"instance-attribute"} and "__init__" in members
        if member.is_function and about:
            yield (
                f"`{_signature(name, member)}`" + " or `_sync`" * (f"{name}_sync" in members),
                about,
            )
        elif member.is_attribute and ("dataclass" in cls.labels or not is_argument):
            yield f"`{name}{f': {_type(member.annotation)}' if member.annotation else ''}`", about


def _signature(name, function):
    shown, kinds = [], griffe.ParameterKind
    for each in function.parameters:
        if each.kind is kinds.keyword_only and not any(part.startswith("*") for part in shown):
            shown.append("*")
        if stars := {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind):
            shown.append(stars + each.name)
        elif each.name not in ("self", "cls"):
            shown.append(each.name if each.default is None else f"{each.name}={each.default}")
    result = "" if str(function.returns) in ("None", "Any") else f" -> {function.returns}"
    return f"{'async ' * ('async' in function.labels)}{name}({', '.join(shown)}){result}"


def _type(annotation):
    """Without what only pydantic needs."""
    plain = re.sub(r"Annotated\[(\w+), .*\]", r"\1", str(annotation))
    return re.sub(r"InstanceOf\[\w+\] \| ", "", plain).replace("_Count", "int")


def _line(text):
    return " ".join(text.split())


if __name__ == "__main__":
    PAGE.write_text(render())
