"""YAML or JSON to plain JSON values. PyYAML and `json` parse; `Loader` adds kubectl's rules, lines and limits."""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from rayop.config import yamlscalars
from rayop.errors import UserError
from rayop.wording import field_name, printable

FieldPath = tuple[str | int, ...]
_MERGE = yamlscalars.STANDARD_TAG + "merge"
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Limits:
    size: int = 64 * 2**20
    """Bytes of text. The strings that aliases repeat may add as many again."""
    depth: int = 100
    """Mappings and lists inside one another."""
    nodes: int = 1_000_000
    """Keys and values that aliases may add. Those written out are bounded by `size`."""


DEFAULT_LIMITS = Limits()


class YamlError(UserError):
    """Text that cannot be read. `line` counts from 1; it is 0, and `field` is empty, where there is none."""

    def __init__(self, problem: str, line: int = 0, field: str = "", source: str = "") -> None:
        self.problem, self.line, self.field = problem, line, field
        if line:
            source = f"{source}:{line}" if source else f"line {line}"
        super().__init__(": ".join(part for part in (source, field, problem) if part))


class Node(NamedTuple):
    """A scalar, or a list or dict of nodes. Aliases share one, so it says how much it would expand to."""

    content: Any
    line: int
    nodes: int = 1
    size: int = 0
    depth: int = 0

    def value(self) -> Any:
        """A new copy, which shares no parts."""
        if isinstance(self.content, dict):
            return {key: node.value() for key, node in self.content.items()}
        return [node.value() for node in self.content] if isinstance(self.content, list) else self.content


def parse_value(text: str, limits: Limits = DEFAULT_LIMITS, *, strict_keys: bool = True) -> Any:
    """Read a field that holds one document. Without `strict_keys`, a repeated key takes its last value."""
    raw, is_json = text.encode(errors="surrogatepass"), False
    with contextlib.suppress(ValueError, RecursionError):  # YAML cannot read all JSON, such as an escaped emoji
        is_json = isinstance(json.loads(text), dict)
    return only_one(Loader(limits, strict_keys).load(raw, is_json)).value()


def only_one(documents: list[Node]) -> Node:
    if len(documents) > 1:
        raise YamlError("a second document starts here, but only one is expected. Join them", documents[1].line)
    return documents[0] if documents else Node(None, 1)


class Loader:
    """Makes the nodes of one text from its parser's events."""

    def __init__(self, limits: Limits = DEFAULT_LIMITS, strict_keys: bool = True) -> None:
        self._limits, self._strict_keys = limits, strict_keys
        self._anchors: dict[str | None, Node] = {}
        self._aliased_nodes = self._aliased_size = 0

    def load(self, raw: bytes, is_json: bool) -> list[Node]:
        """Every document that is not empty."""
        if len(raw) > self._limits.size:
            raise YamlError(f"the text is larger than the limit of {self._limits.size:,} bytes. Shorten or split it")
        raw = raw.replace(b"\n" + codecs.BOM_UTF8, b"\n")  # files joined with `cat` keep their byte order marks
        documents = []
        try:
            self._events = _json_documents(raw.decode("utf-8-sig")) if is_json else yaml.parse(raw, yaml.CBaseLoader)
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    self._anchors.clear()
                    documents.append(self._read(event, ()))
        except yaml.MarkedYAMLError as error:
            context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
            line = error.problem_mark.line + 1 if error.problem_mark else 0
            raise YamlError(f"{error.problem}{context}", line) from None
        except json.JSONDecodeError as error:
            raise YamlError(f"not valid JSON: {error.msg}. If it is YAML, start it with `---`", error.lineno) from None
        except (yaml.YAMLError, UnicodeError, RecursionError) as error:
            raise YamlError(f"cannot be parsed: {printable(' '.join(str(error).split()))}") from None
        return [document for document in documents if document.content is not None]

    def _read(self, event: Any, path: FieldPath, rule: Callable[[object], object] = yamlscalars.as_value) -> Node:
        try:
            node = self._node(event, path)
            return node._replace(content=rule(node.content))
        except ValueError as error:
            raise YamlError(str(error), event.start_mark.line + 1, field_name(path)) from None

    def _node(self, event: Any, path: FieldPath) -> Node:
        """Raises ValueError for what is wrong with this node, and YamlError for one inside it."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), path)._replace(line=line)
        self._anchors.pop(event.anchor, None)
        if isinstance(event, yaml.ScalarEvent):
            scalar = yamlscalars.read(event.value, event.tag, unquoted=event.implicit[0])
            node = Node(scalar, line, size=len(event.value.encode()))
        else:
            self._check_depth(len(path) + 1)
            inside = itertools.takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), self._events)
            if isinstance(event, yaml.SequenceStartEvent):
                node = _collection([self._read(item, (*path, index)) for index, item in enumerate(inside)], line)
            else:
                node = _collection(self._fields(inside, path), line)
        self._anchors[event.anchor] = node
        return node

    def _fields(self, keys: Iterator[Any], path: FieldPath) -> dict[str, Node]:
        fields: dict[str, Node] = {}
        key_lines: dict[str, int] = {}
        for event in keys:
            line = event.start_mark.line + 1
            if getattr(event, "value", None) == "<<" and (event.implicit[0] or event.tag == _MERGE):
                # Unlike the YAML specification, kubectl lets `<<` overwrite the keys that stand before it.
                fields |= _merged(self._read(next(self._events), (*path, "<<")), path)
                continue
            key = self._read(event, path, yamlscalars.as_key).content
            if self._strict_keys and key in key_lines:
                first = f", first set on line {key_lines[key]}" if key_lines[key] != line else ""
                raise YamlError(f"duplicate key{first}. Keep one of the two", line, field_name((*path, key)))
            key_lines[key] = line
            fields[key] = self._read(next(self._events), (*path, key))._replace(line=line)
        return fields

    def _alias(self, name: str, path: FieldPath) -> Node:
        if (node := self._anchors.get(name)) is None:
            # Without its name, which may be a password that starts with a star.
            raise ValueError("unknown alias. Define it in full earlier in this document, or quote it")
        self._check_depth(len(path) + node.depth)
        self._aliased_nodes += node.nodes
        self._aliased_size += node.size
        if self._aliased_nodes > self._limits.nodes or self._aliased_size > self._limits.size:
            limit = f"{self._limits.nodes:,} values or {self._limits.size:,} bytes"
            raise ValueError(f"aliases expand past the limit of {limit}. Use fewer of them")
        return node

    def _check_depth(self, depth: int) -> None:
        if depth > self._limits.depth:
            raise ValueError(f"nesting is deeper than the limit of {self._limits.depth} levels. Flatten it")


def _collection(content: list[Node] | dict[str, Node], line: int) -> Node:
    keys = [Node(key, line, size=len(key)) for key in content] if isinstance(content, dict) else []
    parts = [*keys, *content.values()] if isinstance(content, dict) else content
    depth = 1 + max((part.depth for part in parts), default=0)
    return Node(content, line, 1 + sum(part.nodes for part in parts), sum(part.size for part in parts), depth)


def _merged(node: Node, path: FieldPath) -> dict[str, Node]:
    sources = node.content if isinstance(node.content, list) else [node]
    if not all(isinstance(source.content, dict) for source in sources):
        raise YamlError("only mappings can be merged. Give an alias of one", node.line, field_name((*path, "<<")))
    return {key: field for source in reversed(sources) for key, field in source.content.items()}


def _json_documents(text: str) -> Iterator[yaml.Event]:
    """Objects may follow one another. Each field has the line where its object starts."""
    # An object is kept as a tuple of pairs, and a number as the bytes that were written, for kubectl's rules.
    digits = str.encode
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=digits, parse_float=digits, parse_constant=digits)
    line = start = end = 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        value, end = decoder.raw_decode(text, start)
        yield from _json_events(value, yaml.Mark("", start, line, 0, None, 0))


def _json_events(value: Any, mark: yaml.Mark) -> Iterator[yaml.Event]:
    if isinstance(value, list | tuple):
        is_list = isinstance(value, list)
        yield (yaml.SequenceStartEvent if is_list else yaml.MappingStartEvent)(None, None, True, mark)
        for part in value if is_list else itertools.chain.from_iterable(value):
            yield from _json_events(part, mark)
        yield yaml.CollectionEndEvent()
    elif isinstance(value, str):
        yield yaml.ScalarEvent(None, None, (False, True), _SURROGATE.sub("\ufffd", value), mark)
    else:
        text = value.decode() if isinstance(value, bytes) else json.dumps(value)
        yield yaml.ScalarEvent(None, None, (True, False), text, mark)
