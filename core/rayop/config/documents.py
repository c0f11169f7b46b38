"""Manifests and config files as people save them, each able to say which line a field is on."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rayop.config.yamltext import DEFAULT_LIMITS, LimitError, Parsed, YamlError, parse_documents
from rayop.wording import field_name, printable

_SUFFIXES = (".json", ".yaml", ".yml")


@dataclass(frozen=True)
class Document:
    """One mapping, and the name of the file that it came from."""

    data: dict[str, Any]
    source: str
    _node: Parsed = field(default=Parsed(None, 1, {}), repr=False, compare=False)

    def where(self, *path: str | int) -> str:
        """Give "file:line" of the field at `path`, or of the nearest one above it that the file has."""
        node = self._node
        for part in path:
            if part not in node.children:
                break
            node = node.children[part]
        return f"{self.source}:{node.line}"


def read(paths: Sequence[str | Path]) -> list[Document]:
    """Read the Kubernetes objects in files, directories or standard input (`-`), as `kubectl -f` does."""
    documents: list[Document] = []
    for path in paths:
        for file in _files(path):
            for node in _parse(file):
                documents.extend(_objects(node, _name(file), ()))
    return documents


def read_one(path: str | Path) -> Document:
    """Read a config file: one mapping, or nothing, which gives an empty one."""
    source, nodes = _name(path), _parse(path)
    if not nodes:
        return Document({}, source)
    if len(nodes) > 1:
        raise YamlError("a second document starts here, but only one is expected. Join them", nodes[1].line, "", source)
    if not isinstance(nodes[0].value, dict):
        problem = f"found {_describe(nodes[0].value)}, not a mapping. Write each setting as `name: value`"
        raise YamlError(problem, nodes[0].line, "", source)
    return Document(nodes[0].value, source, nodes[0])


def _name(path: str | Path) -> str:
    return "<stdin>" if str(path) == "-" else printable(str(path))


def _unreadable(path: str | Path, error: OSError) -> YamlError:
    return YamlError(
        f"cannot be read: {error.strerror or error}. Check the path and its permissions", source=_name(path)
    )


def _files(path: str | Path) -> Sequence[str | Path]:
    if path == "":
        raise YamlError("a file name is empty. Give a file, a directory, or - for standard input")
    try:
        if str(path) == "-" or not Path(path).is_dir():
            return [path]
        files = sorted(file for file in Path(path).iterdir() if file.name.endswith(_SUFFIXES) and not file.is_dir())
    except OSError as error:
        raise _unreadable(path, error) from None
    if not files:
        problem = "the directory has no .json, .yaml or .yml file. Name the files, or the subdirectory that holds them"
        raise YamlError(problem, source=_name(path))
    return files


def _parse(path: str | Path) -> list[Parsed]:
    source, size = _name(path), DEFAULT_LIMITS.size
    try:
        if str(path) == "-":
            raw = sys.stdin.buffer.read(size + 1)
        else:
            with open(path, "rb") as file:
                raw = file.read(size + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(raw) > size:
        raise LimitError(f"the file is larger than the limit of {size:,} bytes. Split it", source=source)
    try:
        # As json.loads decodes bytes. PyYAML alone would refuse UTF-16 that has no byte order mark.
        return parse_documents(raw.decode(json.detect_encoding(raw)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = "this is not UTF-8 or UTF-16 text. Save it as UTF-8, or name another file"
        raise YamlError(problem, line, source=source) from None
    except YamlError as error:
        raise type(error)(error.problem, error.line, error.field, source) from None


def _objects(node: Parsed, source: str, path: tuple[str | int, ...]) -> Iterator[Document]:
    data = node.value
    if not isinstance(data, dict):
        fix = "Separate objects with `---`" if isinstance(data, list) else "Give a mapping with apiVersion and kind"
        raise YamlError(f"found {_describe(data)}, not a Kubernetes object. {fix}", node.line, field_name(path), source)
    for key, example in (("apiVersion", "ray.io/v1"), ("kind", "RayJob")):
        if not (data.get(key) and isinstance(data[key], str)):
            found = "is missing" if data.get(key) in (None, "") else f"is {_describe(data[key])}"
            line = node.children.get(key, node).line
            problem = f"{found}. Every object needs one, such as `{key}: {example}`"
            raise YamlError(problem, line, field_name((*path, key)), source)
    if not (data["kind"].endswith("List") and "items" in data):
        yield Document(data, source, node)
        return
    items, path = node.children["items"], (*path, "items")
    if not isinstance(items.value, list | None):
        problem = f"found {_describe(items.value)}, not a list. Start each object with `- `"
        raise YamlError(problem, items.line, field_name(path), source)
    for index, item in items.children.items():
        # The API server leaves the type out of a typed list's items.
        if data["kind"] != "List" and isinstance(item.value, dict) and not item.value.keys() & {"apiVersion", "kind"}:
            item.value.update(apiVersion=data["apiVersion"], kind=data["kind"].removesuffix("List"))
        yield from _objects(item, source, (*path, index))


def _describe(value: Any) -> str:
    names = {dict: "a mapping", list: "a list", str: "plain text", bool: "a boolean", type(None): "nothing"}
    return names.get(type(value), "a number")
