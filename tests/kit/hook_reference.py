"""Makes docs/hooks.md from the hookspecs and the public names. Run this file to rewrite that page."""

import ast
import inspect
import itertools
import re
import textwrap
from pathlib import Path
from typing import get_args

import rayop
from rayop.plugin import hookspecs, labels
from rayop.plugin.workload import How

PAGE = Path(__file__).parents[2] / "docs/hooks.md"
EMPTY_DEFAULT = re.compile(r" = (field\(.*|''|0|False|None|\(\))$")
UNLISTED = ("_", "model_config", "path(", "selectors(", "selects(", "api_versions:", "binary:", "items(")
"""What only the operator's client needs, and what every mapping has."""
SECTIONS = {
    "What a hook is given": "Workload PodSet Ending Child View Reply Pod Exit Death",
    "What a hook answers": "Declaration Decision Verdict PodEdit ChildEdit Wait Queues Queue QueueEntry",
    "What an observer is told": "WorkloadEvent",
    "Sharing something out": "Place Line Claim",
    "Kinds, quantities and settings": "Kind Quantity Resources Settings",
}
PREFACE = f"""\
# Hook reference

<!-- Made by `python tests/kit/hook_reference.py` from the docstrings. Edit those. -->

`HOOK_API`, the version of the hook API, is {rayop.HOOK_API}. Import every name from `rayop`.
[Writing a plugin](writing-a-plugin.md) is the tutorial.
`Object` is a Kubernetes object as read-only JSON.
Times are in seconds since the epoch. A field is text unless a type is shown, and empty unless a default is.
`How` is one of {", ".join(f"`{how}`" for how in get_args(How))}.
`EventType` is the type of `WorkloadEvent.type`.
"""


def _tree(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _signature(node):
    node.args.args = [argument for argument in node.args.args if argument.arg != "self"]
    arguments = ast.unparse(node.args).replace("=", " = ").replace("'", '"')  # as ruff wants it, in docs too
    return f"{node.name}({arguments}) -> {ast.unparse(node.returns)}"


def _hook(function):
    node = _tree(function)
    keyword = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return [f"### `{node.name}`", f"`{keyword}{_signature(node)}`", ast.get_docstring(node)]


def _members(node):
    for member, following in itertools.zip_longest(node.body, node.body[1:]):
        if isinstance(member, ast.FunctionDef):
            is_property = any(ast.unparse(decorator) == "property" for decorator in member.decorator_list)
            text = f"{member.name}: {ast.unparse(member.returns)}" if is_property else _signature(member)
            yield text, ast.get_docstring(member) or ""
        elif isinstance(member, ast.AnnAssign | ast.Assign):
            text = EMPTY_DEFAULT.sub("", ast.unparse(member))
            yield text, following.value.value if isinstance(following, ast.Expr) else ""


def _table(heading, rows):
    """Each row is a piece of code and its meaning."""
    lines = [f"| {heading} | Meaning |", "|---|---|"]
    for code, meaning in rows:
        cells = (f"`{code}`", " ".join(meaning.split()))
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def _class(cls):
    """The members that their names explain are listed, and the others get a row each."""
    node = _tree(cls)
    members = [(text, meaning) for text, meaning in _members(node) if not text.startswith(UNLISTED)]
    plain = [f"`{text.removesuffix(': str')}`" for text, meaning in members if not meaning]
    rows = [(text.removesuffix(": str"), meaning) for text, meaning in members if meaning]
    return [f"### `{node.name}`", ast.get_docstring(node), ", ".join(plain), _table("Member", rows) if rows else ""]


def _intents():
    nodes = [_tree(intent) for intent in get_args(rayop.Intent)]
    rows = [(f"{node.name}({_field_names(node)})", ast.get_docstring(node)) for node in nodes]
    return ["An `Intent` is one of these.", _table("Intent", rows)]


def _field_names(node):
    return ", ".join(text.partition(":")[0] for text, _ in _members(node))


def _functions():
    nodes = [_tree(thing) for name in rayop.__all__ if inspect.isfunction(thing := getattr(rayop, name))]
    return _table("Function", [(_signature(node), ast.get_docstring(node)) for node in nodes])


def _constants(module):
    """A table of the module's constants, each of which is followed by its docstring."""
    body = ast.parse(inspect.getsource(module)).body
    rows = ["| Name | Value | Meaning |", "|---|---|---|"]
    for node, following in itertools.pairwise(body):
        if isinstance(node, ast.Assign):
            name = node.targets[0].id
            rows.append(f"| `{name}` | `{getattr(module, name)}` | {following.value.value} |")
    return [inspect.getdoc(module), "\n".join(rows)]


def page():
    parts = [PREFACE.rstrip(), "## Hooks", inspect.getdoc(hookspecs).removeprefix("The hooks. ")]
    for hook in vars(hookspecs).values():
        if inspect.isfunction(hook) and hasattr(hook, "rayop_spec"):
            parts += _hook(hook)
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _class(getattr(rayop, name))
    parts += ["## Intents", *_intents(), "## Functions", _functions()]
    parts += ["## Labels", *_constants(labels)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
