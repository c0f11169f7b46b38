"""Every message that docs/troubleshooting.md quotes is one that the source really gives."""

import ast
import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PLACEHOLDER = "{}"


def strings_in(node):
    """The string literals under `node`, without docstrings. An f-string has PLACEHOLDER for each of its fields."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else PLACEHOLDER for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        yield from strings_in(child)


def quoted_messages():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text()
    first_cells = re.findall(r"^\| (?!Message )(.*?) \|", page, re.MULTILINE)
    assert first_cells
    for cell in first_cells:
        quotes = re.findall(r"`([^`]+)`", cell)
        assert quotes, f"this row quotes no message: {cell}"
        yield from quotes


def test_every_quoted_message_is_in_the_source():
    sources = [*REPOSITORY.glob("core/rayop/**/*.py"), *REPOSITORY.glob("plugins/*/rayop_*/*.py")]
    strings = "\n".join(text for path in sources for text in strings_in(ast.parse(path.read_text())))
    missing = [quote for quote in quoted_messages() if re.sub(r"<\w+>", PLACEHOLDER, quote) not in strings]
    assert missing == [], "quote the new wording in docs/troubleshooting.md"
