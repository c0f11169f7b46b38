"""Makes docs/hooks.md from the hookspecs and the public names. Run this file to rewrite that page."""

import ast
import inspect
import itertools
import textwrap
from pathlib import Path
from typing import get_args

import rayop
from rayop.plugin import hookspecs, labels
from rayop.plugin.workload import How

PAGE = Path(__file__).parents[2] / "docs/hooks.md"
SECTIONS = {
    "What a hook is given": "Workload PodSet Ending Child View Reply Pod Exit Death",
    "What a hook answers": "Declaration Decision Verdict PodEdit ChildEdit Wait Queues Queue QueueEntry",
    "Sharing something out": "Place Line Claim",
    "Intents": "Ensure Keep Replace PatchStatus Release",
    "Kinds, quantities and settings": "Kind Quantity Resources Settings",
    "Functions": "condition dig digest dns_label epoch pod_requests timestamp",
}
PREFACE = f"""\
# Hook reference

<!-- Made by `python tests/kit/hook_reference.py` from the docstrings. Edit those. -->

`HOOK_API`, the version of the hook API, is {rayop.HOOK_API}. Import every name from `rayop`.
[Writing a plugin](writing-a-plugin.md) is the tutorial.
`Object` is a Kubernetes object as read-only JSON, and `Intent` is any of the [intents](#intents).
`How` is one of {", ".join(f"`{how}`" for how in get_args(How))}.
"""


def _tree(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _signature(node):
    node.args.args = [argument for argument in node.args.args if argument.arg != "self"]
    arguments = ast.unparse(node.args).replace("=", " = ").replace("'", '"')  # as ruff wants it, in docs too
    return f"{node.name}({arguments}) -> {ast.unparse(node.returns)}"


def _function(function):
    node = _tree(function)
    keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    return [f"### `{node.name}`", f"```python\n{keyword} {_signature(node)}: ...\n```", ast.get_docstring(node)]


def _members(node):
    for member, following in itertools.zip_longest(node.body, node.body[1:]):
        if isinstance(member, ast.FunctionDef):
            is_property = any(ast.unparse(decorator) == "property" for decorator in member.decorator_list)
            text = f"{member.name}: {ast.unparse(member.returns)}" if is_property else _signature(member)
            yield text, ast.get_docstring(member) or ""
        elif isinstance(member, ast.AnnAssign | ast.Assign):
            text = ast.unparse(member).replace("field(default_factory=dict)", "{}").partition(" = field(")[0]
            yield text, following.value.value if isinstance(following, ast.Expr) else ""


def _class(cls):
    node = _tree(cls)
    rows = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{text}`", " ".join(meaning.split()))) + " |"
        for text, meaning in _members(node)
        if not text.startswith(("_", "model_config"))
    ]
    table = "\n".join(["| Member | Meaning |", "|---|---|", *rows]) if rows else ""
    return [f"### `{node.name}`", ast.get_docstring(node), table]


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
            parts += _function(hook)
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for thing in (getattr(rayop, name) for name in names.split()):
            parts += _class(thing) if inspect.isclass(thing) else _function(thing)
    parts += ["## Labels", *_constants(labels)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
