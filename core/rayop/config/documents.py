"""Manifests and config files, each able to say which line a field is on."""

import codecs
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rayop.config.yamltext import DEFAULT_LIMITS, FieldPath, Loader, Node, YamlError, only_one
from rayop.wording import field_name, printable

_SUFFIXES = (".json", ".yaml", ".yml")


@dataclass(frozen=True)
class Document:
    """One mapping, and the name of the file that it came from."""

    data: dict[str, Any]
    source: str
    _node: Node = field(default=Node(None, 1), repr=False, compare=False)

    def where(self, *path: str | int) -> str:
        """Give "file:line" of the field at `path`, or of the nearest one above it that the file has."""
        node = self._node
        for part in path:
            parts = dict(enumerate(node.content)) if isinstance(node.content, list) else node.content
            if not isinstance(parts, dict) or part not in parts:
                break
            node = parts[part]
        return f"{self.source}:{node.line}"


def read(paths: Sequence[str | Path]) -> list[Document]:
    """Read the Kubernetes objects in files, directories or standard input (`-`), as `kubectl -f` does."""
    documents: list[Document] = []
    for file in [file for path in paths for file in _files(path)]:
        with _reading(file) as source:
            documents += [each for node in _load(file) for each in _objects(node.value(), node, source, ())]
    return documents


def read_one(path: str | Path) -> Document:
    """Read a config file: one mapping, or nothing, which gives an empty one."""
    with _reading(path) as source:
        node = only_one(_load(path) or [Node({}, 1)])
        if not isinstance(data := node.value(), dict):
            raise YamlError("this is not a mapping. Write each setting as `name: value`", node.line)
    return Document(data, source, node)


@contextmanager
def _reading(path: str | Path) -> Iterator[str]:
    """Gives the file's name, and puts it in any error."""
    source = "<stdin>" if str(path) == "-" else printable(str(path))
    try:
        yield source
    except OSError as error:
        raise YamlError(f"cannot be read: {error.strerror}. Check the path", source=source) from None
    except YamlError as error:
        raise YamlError(error.problem, error.line, error.field, source) from None


def _files(path: str | Path) -> Sequence[str | Path]:
    with _reading(path):
        if path == "":
            raise YamlError("a file name is empty. Give a file, a directory, or - for standard input")
        if str(path) == "-" or not Path(path).is_dir():
            return [path]
        files = sorted(file for file in Path(path).iterdir() if file.name.endswith(_SUFFIXES) and not file.is_dir())
        if not files:
            raise YamlError("the directory has no .json, .yaml or .yml file. Name the files, or their own directory")
        return files


def _load(path: str | Path) -> list[Node]:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as file:
        raw = file.read(DEFAULT_LIMITS.size + 1)
    return Loader().load(raw, is_json=raw.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"))


def _objects(data: Any, node: Node, source: str, path: FieldPath) -> Iterator[Document]:
    if not isinstance(data, dict):
        raise YamlError("this is not a Kubernetes object. Put `---` between objects", node.line, field_name(path))
    for key, example in (("apiVersion", "ray.io/v1"), ("kind", "RayJob")):
        if not (data.get(key) and isinstance(data[key], str)):
            problem = f"is missing, or is not text. Every object needs one, such as `{key}: {example}`"
            raise YamlError(problem, node.content.get(key, node).line, field_name((*path, key)))
    if not (data["kind"].endswith("List") and "items" in data):
        yield Document(data, source, node)
        return
    items, path = node.content["items"], (*path, "items")
    if not isinstance(items.content, list | None):
        raise YamlError("this is not a list. Start each object with `- `", items.line, field_name(path))
    for index, item_node in enumerate(items.content or []):
        item = data["items"][index]
        # The API server leaves the type out of a typed list's items.
        if data["kind"] != "List" and isinstance(item, dict) and not item.keys() & {"apiVersion", "kind"}:
            item.update(apiVersion=data["apiVersion"], kind=data["kind"].removesuffix("List"))
        yield from _objects(item, item_node, source, (*path, index))
