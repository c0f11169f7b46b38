"""YAML or JSON text to plain JSON values, as kubectl reads it.

Values are built from the parser's events, with no recursion, and an alias is paid for before it is copied: no text
can exhaust the stack or grow far beyond its own size. Results share no parts, and orjson can dump every one.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
import yaml

from rayop.config import yamlscalars
from rayop.errors import UserError
from rayop.wording import field_name, printable

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DEEPEST = 250  # orjson refuses to go much deeper, whatever a caller's limit is.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_YAML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_TEMPLATE = "this looks like an unrendered Helm template. Run `helm template` first, or put a literal {{ in quotes"
_BAD_ESCAPE = "an escape names no Unicode character. Write the character itself"
_CAUSES = [
    (r"""[^"'#]*\{\{""", _TEMPLATE),
    (r"```", "this is a Markdown code fence. Remove the lines that start with ```"),
    (r"\s*/[/*]", "neither YAML nor JSON has // or /* comments. Remove the comment"),
    (r"[^:#]*:?\xa0", "the line has a no-break space (U+00A0), as text from a web page may. Type a plain space"),
]
_MERGE = object()


@dataclass(frozen=True)
class Limits:
    """How much one text may hold."""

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
        place = (f"{source}:{line}" if source else f"line {line}") if line else source
        super().__init__(": ".join(part for part in (place, field, problem) if part))


class LimitError(YamlError):
    """Text that is past one of its `Limits`."""


class Parsed(NamedTuple):
    """A value and its line. `children` maps each key or index to its line, or to a `Parsed` if it has parts."""

    value: Any
    line: int
    children: dict[str | int, "Parsed | int"]

    def child(self, key: str | int) -> "Parsed":
        found = self.children[key]
        return found if isinstance(found, Parsed) else Parsed(self.value[key], found, {})

    def items(self) -> list["Parsed"]:
        return [self.child(key) for key in self.children]


def parse_value(text: str, limits: Limits = DEFAULT_LIMITS, *, strict_keys: bool = True) -> Any:
    """Read one document; an empty text gives None. Without `strict_keys`, a repeated key takes its last value."""
    documents = parse_documents(text, limits, strict_keys=strict_keys)
    if len(documents) > 1:
        raise YamlError("a second document starts here, but only one is expected. Join them", documents[1].line)
    return documents[0].value if documents else None


def parse_documents(text: str, limits: Limits = DEFAULT_LIMITS, *, strict_keys: bool = True) -> list[Parsed]:
    """Read every document that is not empty."""
    if len(text) > limits.size or _bytes(text) > limits.size:
        raise LimitError(f"the text is larger than the limit of {limits.size:,} bytes. Shorten or split it")
    # Files joined with `cat` keep their byte order marks.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    builder = _Builder(limits, strict_keys)
    if _is_json(text):
        return builder.build(_json_events(text))
    if found := _NOT_YAML.search(text):
        raise YamlError(
            f"the character U+{ord(found[0]):04X} is not allowed in YAML. Remove it, or check that this is a text file",
            len(_LINE_BREAK.findall(text, 0, found.start())) + 1,
        )
    try:
        return builder.build(yaml.parse(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and may meet its own limit first.
            raise builder.too_deep(error.problem_mark.line + 1 if error.problem_mark else 0) from None
        problem, line = _explain(error, text)
        raise YamlError(problem, line, builder.field()) from None
    except (ValueError, OverflowError):
        raise builder.error(_BAD_ESCAPE) from None


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[str, int]:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    lines = _LINE_BREAK.split(text, max(marks) + 1)
    numbers = [min(mark, len(lines) - 1) for mark in marks]
    # A stray line, above or at the top, often reads as the start of a value, so the parser stops only later.
    for number in [*numbers, max(numbers[0] - 1, 0), 0]:
        for pattern, cause in _CAUSES:
            if re.match(pattern, lines[number]):
                return cause, number + 1
    problem = printable(error.problem or "")
    # Between brackets, as in JSON, a tab is allowed and so is not the cause.
    if re.match(r"[ -]*\t", lines[numbers[0]]) and "flow" not in (error.context or ""):
        return "the line is indented with a tab, which YAML forbids. Use spaces", numbers[0] + 1
    if "mapping values" in problem:
        fix = "Check the indentation, and put quotes round a value that holds ': '"
    elif "escape" in problem or "hexdecimal" in problem:
        fix = "Double the backslash, or use single quotes"
    elif "cannot start any token" in problem:
        fix = "Put quotes round a value that starts with @, % or `"
    else:
        fix = "Check the indentation, quotes, commas and brackets"
    context = f" {error.context} from line {numbers[-1] + 1}" if error.context else ""
    return f"{problem}{context}. {fix}", numbers[0] + 1


def _is_json(text: str) -> bool:
    """JSON is not quite YAML: objects may follow one another, and strings may hold surrogate pairs."""
    at = _skip_space(text, 0)
    if not text.startswith(("{", "["), at):
        return False
    decoder = json.JSONDecoder(parse_int=len, object_pairs_hook=len)  # Only the syntax matters here.
    first = at
    while text.startswith(("{", "["), at):
        try:
            at = _skip_space(text, decoder.raw_decode(text, at)[1])
        except RecursionError:
            return False
        except json.JSONDecodeError as error:
            if at == first:
                return False
            raise YamlError(
                f"not valid JSON: {error.msg}. Check the quotes, commas and brackets", error.lineno
            ) from None
    return at == len(text)


def _skip_space(text: str, at: int) -> int:
    found = _JSON_SPACE.match(text, at)
    return found.end() if found else at


def _json_events(text: str) -> Iterator[yaml.Event]:
    """Give valid JSON's events, since the json module tells no lines."""
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token in ("}", "]"):
            yield yaml.CollectionEndEvent(mark)
        elif token[0] == '"':
            yield yaml.ScalarEvent(None, None, (False, True), _SURROGATE.sub("\ufffd", json.loads(token)), mark)
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token, mark)


class _Anchor(NamedTuple):
    node: Parsed
    nodes: int
    size: int
    height: int


@dataclass(slots=True)
class _Open:
    """A mapping or list that has not ended, with the builder's counts at its start."""

    node: Parsed
    anchor: str | None
    nodes: int
    size: int
    written: dict[str, int]
    height: int = 1
    key: Any = None
    key_line: int = 0


class _Builder:
    def __init__(self, limits: Limits, strict_keys: bool) -> None:
        self.limits, self.strict_keys = limits, strict_keys
        self.depth = min(limits.depth, _DEEPEST)
        self.documents: list[Parsed] = []
        self.stack: list[_Open] = []
        self.anchors: dict[str, _Anchor | _Open] = {}
        self.line = self.nodes = self.size = self.alias_nodes = self.alias_size = 0

    def build(self, events: Iterable[Any]) -> list[Parsed]:
        for event in events:
            self.line = event.start_mark.line + 1
            if isinstance(event, yaml.ScalarEvent):
                self.scalar(event)
            elif isinstance(event, yaml.CollectionStartEvent):
                self.start(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                self.end()
            elif isinstance(event, yaml.AliasEvent):
                self.alias(str(event.anchor))
            else:
                self.anchors.clear()
        return self.documents

    def field(self) -> str:
        path = (len(each.node.value) if isinstance(each.node.value, list) else each.key for each in self.stack)
        return field_name("<<" if part is _MERGE else part for part in path if part is not None)

    def error(self, problem: str, kind: type[YamlError] = YamlError) -> YamlError:
        return kind(problem, self.line, self.field())

    def wants_key(self) -> bool:
        return bool(self.stack) and self.stack[-1].key is None and isinstance(self.stack[-1].node.value, dict)

    def scalar(self, event: yaml.ScalarEvent) -> None:
        text, tag = event.value, event.tag
        if text == "<<" and (event.implicit[0] or tag == "tag:yaml.org,2002:merge") and self.wants_key():
            self.stack[-1].key = _MERGE
            return
        try:
            value = yamlscalars.tagged(text, tag) if tag else yamlscalars.plain(text) if event.implicit[0] else text
        except ValueError as error:
            raise self.error(str(error)) from None
        if event.style == '"' and _SURROGATE.search(text):  # Only the C parser checks this itself.
            raise self.error(_BAD_ESCAPE)
        size = _bytes(text)
        self.nodes += 1
        self.size += size
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(Parsed(value, self.line, {}), 1, size, 0)
        self.add_scalar(value)

    def add_scalar(self, scalar: yamlscalars.Scalar) -> None:
        try:
            if not self.wants_key():
                self.add(yamlscalars.as_value(scalar), self.line, None, 0)
                return
            top = self.stack[-1]
            top.key, top.key_line = yamlscalars.as_key(scalar), self.line
        except ValueError as error:
            raise self.error(str(error)) from None
        if self.strict_keys:
            if top.key in top.written:
                raise self.error(f"duplicate key, first set on line {top.written[top.key]}. Keep one of the two")
            top.written[top.key] = self.line

    def check_room(self, height: int) -> None:
        if self.wants_key():
            raise self.error("a key is a mapping or a list. Make it a string, or put it in quotes")
        if len(self.stack) + height > self.depth:
            raise self.too_deep(self.line)

    def too_deep(self, line: int) -> LimitError:
        return LimitError(f"nesting is deeper than the limit of {self.depth} levels. Flatten it", line, self.field())

    def start(self, event: yaml.CollectionStartEvent) -> None:
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        if is_mapping and event.flow_style and self.wants_key():
            raise self.error(_TEMPLATE)
        self.check_room(1)
        opened = _Open(Parsed({} if is_mapping else [], self.line, {}), event.anchor, self.nodes, self.size, {})
        self.nodes += 1
        self.stack.append(opened)
        if event.anchor:
            self.anchors[event.anchor] = opened

    def end(self) -> None:
        done = self.stack.pop()
        if done.anchor and self.anchors[done.anchor] is done:
            self.anchors[done.anchor] = _Anchor(done.node, self.nodes - done.nodes, self.size - done.size, done.height)
        self.add(done.node.value, done.node.line, done.node.children, done.height)

    def alias(self, name: str) -> None:
        anchor, name = self.anchors.get(name), name[:80]
        if anchor is None:
            raise self.error(f"unknown alias *{name}. Define &{name} earlier in this document, or put it in quotes")
        if isinstance(anchor, _Open):
            raise self.error(f"the alias *{name} is inside its own anchor. Move it out of &{name}")
        self.nodes += anchor.nodes
        self.size += anchor.size
        self.alias_nodes += anchor.nodes
        self.alias_size += anchor.size
        if self.alias_nodes > self.limits.nodes or self.alias_size > self.limits.size:
            limit = f"{self.limits.nodes:,} values or {self.limits.size:,} bytes"
            raise self.error(f"aliases expand past the limit of {limit}. Use fewer of them", LimitError)
        if not anchor.height:
            self.add_scalar(anchor.node.value)
            return
        self.check_room(anchor.height)
        self.add(orjson.loads(orjson.dumps(anchor.node.value)), self.line, anchor.node.children, anchor.height)

    def add(self, value: Any, line: int, children: dict[str | int, Parsed | int] | None, height: int) -> None:
        if not self.stack:
            if value is not None:
                self.documents.append(Parsed(value, line, children or {}))
            return
        top = self.stack[-1]
        top.height = max(top.height, height + 1)
        if top.key is _MERGE:
            self.merge(top.node, Parsed(value, line, children or {}))
        elif top.key is None:
            top.node.children[len(top.node.value)] = Parsed(value, line, children) if children else line
            top.node.value.append(value)
        else:
            top.node.children[top.key] = Parsed(value, top.key_line, children) if children else top.key_line
            top.node.value[top.key] = value
        top.key = None

    def merge(self, into: Parsed, merged: Parsed) -> None:
        """Unlike the YAML specification, kubectl lets `<<` overwrite the keys that stand before it."""
        for source in reversed(merged.items()) if isinstance(merged.value, list) else [merged]:
            if not isinstance(source.value, dict):
                raise self.error("only mappings can be merged. Give an alias of a mapping, or a list of such aliases")
            into.value.update(source.value)
            into.children.update(source.children)
