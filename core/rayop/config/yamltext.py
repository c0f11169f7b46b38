"""YAML or JSON text to plain JSON values, as kubectl reads it.

PyYAML and `json` parse. This adds kubectl's rules, each field's line, and limits that keep a text from exhausting the
stack or growing far beyond its own size. Results share no parts, and orjson can dump every one.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from rayop.config import yamlscalars
from rayop.errors import UserError
from rayop.wording import field_name, printable

FieldPath = tuple[str | int, ...]

_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_YAML_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_TEMPLATE = "this looks like an unrendered Helm template. Run `helm template` first, or put a literal {{ in quotes"
_STRAY_LINES = {
    r"""[^"'#]*\{\{""": _TEMPLATE,
    r"```": "this is a Markdown code fence. Remove the lines that start with ```",
    r"\s*/[/*]": "neither YAML nor JSON has // or /* comments. Remove the comment",
    r"[^:#]*:?\xa0": "the line has a no-break space (U+00A0), as text from a web page may. Type a plain space",
}
# PyYAML's errors have no codes, so a fix is chosen by their words.
_FIXES = {
    "mapping values": "Check the indentation, and put quotes round a value that holds ': '",
    "escape|hexdecimal": "Double the backslash, or use single quotes",
    "cannot start any token": "Put quotes round a value that starts with @, % or `",
}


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
        if line:
            source = f"{source}:{line}" if source else f"line {line}"
        super().__init__(": ".join(part for part in (source, field, problem) if part))


class LimitError(YamlError):
    """Text that is past one of its `Limits`."""


class Parsed(NamedTuple):
    """A value, its line, and its parts by key or index. In JSON, every part has its document's first line."""

    value: Any
    line: int
    children: dict[str | int, "Parsed"]


def parse_value(text: str, limits: Limits = DEFAULT_LIMITS, *, strict_keys: bool = True) -> Any:
    """Read one document; an empty text gives None. Without `strict_keys`, a repeated key takes its last value."""
    documents = parse_documents(text, limits, strict_keys=strict_keys)
    if len(documents) > 1:
        raise YamlError("a second document starts here, but only one is expected. Join them", documents[1].line)
    return documents[0].value if documents else None


def parse_documents(text: str, limits: Limits = DEFAULT_LIMITS, *, strict_keys: bool = True) -> list[Parsed]:
    """Read every document that is not empty."""
    if len(text.encode(errors="replace")) > limits.size:
        raise LimitError(f"the text is larger than the limit of {limits.size:,} bytes. Shorten or split it")
    # Files joined with `cat` keep their byte order marks.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    roots = _json_documents(text) or _yaml_documents(text, limits)
    documents = (_Constructor(limits, strict_keys).construct(root, ()) for root in roots)
    return [document for document in documents if document.value is not None]


def _json_documents(text: str) -> list[yaml.Node]:
    """Empty if the text is not JSON. YAML cannot read all JSON: objects that follow one another, or surrogate pairs."""
    # Pairs and the text of numbers are kept as written, for the duplicate check and kubectl's rules.
    decoder = json.JSONDecoder(
        object_pairs_hook=tuple, parse_int=_JsonNumber, parse_float=_JsonNumber, parse_constant=_JsonNumber
    )
    roots: list[yaml.Node] = []
    line, previous, start = 0, 0, _skip_space(text, 0)
    while text.startswith(("{", "["), start):
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
            roots.append(_json_node(value, yaml.Mark("", start, line, 0, None, 0)))
        except RecursionError:
            return []  # As YAML, it meets the limit on depth.
        except json.JSONDecodeError as error:
            if not roots:
                return []
            problem = f"not valid JSON: {error.msg}. Check the quotes, commas and brackets"
            raise YamlError(problem, error.lineno) from None
        previous, start = start, _skip_space(text, end)
    return roots if start == len(text) else []


def _skip_space(text: str, start: int) -> int:
    space = _JSON_SPACE.match(text, start)
    return space.end() if space else start


class _JsonNumber(NamedTuple):
    text: str


def _json_node(value: Any, mark: yaml.Mark) -> yaml.Node:
    if isinstance(value, str):
        return yaml.ScalarNode(yamlscalars.STRING_TAG, _SURROGATE.sub("\ufffd", value), mark)
    if isinstance(value, _JsonNumber):
        return yaml.ScalarNode("", value.text, mark)
    if isinstance(value, list):
        return yaml.SequenceNode("", [_json_node(item, mark) for item in value], mark)
    if isinstance(value, tuple):
        return yaml.MappingNode("", [(_json_node(key, mark), _json_node(item, mark)) for key, item in value], mark)
    return yaml.ScalarNode("", json.dumps(value), mark)


def _yaml_documents(text: str, limits: Limits) -> list[yaml.Node]:
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        raise YamlError(
            f"the character U+{ord(found[0]):04X} is not allowed in YAML. Remove it, or check that this is a text file",
            len(_YAML_LINE_BREAK.findall(text, 0, found.start())) + 1,
        )
    loader, roots = _Loader(text, limits), []
    try:
        while loader.check_node():
            roots.append(loader.get_node())
    except yaml.MarkedYAMLError as error:
        problem, line = _explain(error, text)
        if "nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit before ours.
            raise _too_deep(limits, line, loader.field()) from None
        raise YamlError(problem, line, loader.field()) from None
    except UnicodeDecodeError:
        raise loader.error("an escape names no Unicode character. Write the character itself") from None
    return [root for root in roots if root is not None]


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[str, int]:
    """Give the likely cause of a syntax error, and its line."""
    lines = _YAML_LINE_BREAK.split(text)
    marked = [min(mark.line, len(lines) - 1) for mark in (error.problem_mark, error.context_mark) if mark] or [0]
    stopped, started = marked[0], marked[-1]
    # A stray line, above or at the top, often reads as the start of a value, so the parser stops only later.
    for index in (stopped, started, max(stopped - 1, 0), 0):
        for pattern, cause in _STRAY_LINES.items():
            if re.match(pattern, lines[index]):
                return cause, index + 1
    # Between brackets, as in JSON, a tab is allowed and so is not the cause.
    if re.match(r"[ -]*\t", lines[stopped]) and "flow" not in (error.context or ""):
        return "the line is indented with a tab, which YAML forbids. Use spaces", stopped + 1
    problem = printable(error.problem or "")
    fixes = (fix for words, fix in _FIXES.items() if re.search(words, problem))
    fix = next(fixes, "Check the indentation, quotes, commas and brackets")
    context = f" {error.context} from line {started + 1}" if error.context else ""
    return f"{problem}{context}. {fix}", stopped + 1


def _too_deep(limits: Limits, line: int, field: str) -> LimitError:
    return LimitError(f"nesting is deeper than the limit of {limits.depth} levels. Flatten it", line, field)


class _Alias(yaml.Node):
    """A use of an anchor. Its value is the anchor's node, and its mark is its own."""


class _Loader(yaml.composer.Composer, yaml.CBaseLoader):
    """PyYAML's composer over libyaml's parser. It checks the limits as it goes, before any alias is copied."""

    def __init__(self, text: str, limits: Limits) -> None:
        yaml.CBaseLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)
        self.limits, self.line = limits, 0
        self.path: list[Any] = []  # PyYAML's index for each open node: a number, a key's node, or None
        self.total: Counter[str] = Counter()  # Nodes and bytes so far, with aliases expanded
        self.aliased: Counter[str] = Counter()  # The part of the total that aliases added
        self.anchor_sizes: dict[yaml.Node, Counter[str]] = {}

    def field(self) -> str:
        parts = (part.value if isinstance(part, yaml.ScalarNode) else part for part in self.path)
        return field_name(part for part in parts if isinstance(part, str | int))

    def error(self, problem: str, kind: type[YamlError] = YamlError) -> YamlError:
        return kind(problem, self.line, self.field())

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self.path.append(index)
        node = self.compose_within_limits(parent, index)
        self.path.pop()
        return node

    def compose_within_limits(self, parent: yaml.Node | None, index: Any) -> Any:
        event: Any = self.peek_event()
        self.line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            alias: Any = self.get_event()
            return _Alias("", self.charge_alias(alias.anchor), alias.start_mark, None)
        if isinstance(event, yaml.CollectionStartEvent) and len(self.path) > self.limits.depth:
            raise _too_deep(self.limits, self.line, self.field())
        self.anchors.pop(event.anchor, None)  # kubectl lets an anchor be defined again, and PyYAML does not.
        before = self.total.copy() if event.anchor else None
        node: Any = super().compose_node(parent, index)
        self.total["nodes"] += 1
        if isinstance(event, yaml.ScalarEvent):
            self.total["bytes"] += len(event.value.encode())
            node.tag = yamlscalars.tag_of(event.value, event.tag, unquoted=event.implicit[0])
        if before is not None:
            self.anchor_sizes[node] = self.total - before
        return node

    def charge_alias(self, name: str) -> yaml.Node:
        node, name = self.anchors.get(name), name[:80]
        if node is None:
            raise self.error(f"unknown alias *{name}. Define &{name} earlier in this document, or put it in quotes")
        if node not in self.anchor_sizes:
            raise self.error(f"the alias *{name} is inside its own anchor. Move it out of &{name}")
        self.total.update(self.anchor_sizes[node])
        self.aliased.update(self.anchor_sizes[node])
        if self.aliased["nodes"] > self.limits.nodes or self.aliased["bytes"] > self.limits.size:
            limit = f"{self.limits.nodes:,} values or {self.limits.size:,} bytes"
            raise self.error(f"aliases expand past the limit of {limit}. Use fewer of them", LimitError)
        return node


@dataclass(frozen=True)
class _Constructor:
    """Makes values of nodes by kubectl's rules. Each use of an anchor makes a copy."""

    limits: Limits
    strict_keys: bool

    def construct(self, node: yaml.Node, path: FieldPath) -> Parsed:
        line = node.start_mark.line + 1
        node = node.value if isinstance(node, _Alias) else node
        if isinstance(node, yaml.ScalarNode):
            try:
                return Parsed(yamlscalars.as_value(node.value, node.tag), line, {})
            except ValueError as error:
                raise YamlError(str(error), line, field_name(path)) from None
        if len(path) >= self.limits.depth:
            raise _too_deep(self.limits, line, field_name(path))
        if isinstance(node, yaml.SequenceNode):
            items = [self.construct(item, (*path, index)) for index, item in enumerate(node.value)]
            return Parsed([item.value for item in items], line, dict(enumerate(items)))
        fields = self.construct_fields(node, path)
        return Parsed({key: field.value for key, field in fields.items()}, line, fields)

    def construct_fields(self, mapping: yaml.Node, path: FieldPath) -> dict[str | int, Parsed]:
        fields: dict[str | int, Parsed] = {}
        key_lines: dict[str, int] = {}
        for key_node, value_node in mapping.value:
            line = key_node.start_mark.line + 1
            if key_node.tag == yamlscalars.MERGE_TAG and key_node.value == "<<":
                # Unlike the YAML specification, kubectl lets `<<` overwrite the keys that stand before it.
                fields.update(self.construct_merged(value_node, (*path, "<<")))
                continue
            key = _key(key_node, path)
            if self.strict_keys and key in key_lines:
                first = f", first set on line {key_lines[key]}" if key_lines[key] != line else ""
                raise YamlError(f"duplicate key{first}. Keep one of the two", line, field_name((*path, key)))
            key_lines[key] = line
            fields[key] = self.construct(value_node, (*path, key))._replace(line=line)
        return fields

    def construct_merged(self, node: yaml.Node, path: FieldPath) -> dict[str | int, Parsed]:
        merged = self.construct(node, path)
        sources = list(merged.children.values()) if isinstance(merged.value, list) else [merged]
        if not all(isinstance(source.value, dict) for source in sources):
            problem = "only mappings can be merged. Give an alias of a mapping, or a list of such aliases"
            raise YamlError(problem, merged.line, field_name(path))
        return {key: field for source in reversed(sources) for key, field in source.children.items()}


def _key(node: yaml.Node, path: FieldPath) -> str:
    line = node.start_mark.line + 1
    if isinstance(node, yaml.MappingNode) and node.flow_style:  # YAML reads `{{ x }}` as a mapping with such a key.
        raise YamlError(_TEMPLATE, line, field_name(path))
    node = node.value if isinstance(node, _Alias) else node
    if not isinstance(node, yaml.ScalarNode):
        raise YamlError("a key is a mapping or a list. Make it a string, or put it in quotes", line, field_name(path))
    try:
        return yamlscalars.as_key(node.value, node.tag)
    except ValueError as error:
        raise YamlError(str(error), line, field_name(path)) from None
