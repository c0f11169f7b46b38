"""YAML text to JSON values. Expected values are what `kubectl annotate --local -o json` (v1.34) gives."""

import json

import orjson
import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.config.yamltext import Limits, YamlError, parse_value
from rayop.errors import UserError

AS_KUBECTL = [
    ("[1e3, 0.5, .5, -.5, 1., 2.0, -0.0, +1, .5e1_0]", [1000, 0.5, 0.5, -0.5, 1, 2, 0, 1, 5000000000]),
    (
        "[yes, y, on, N, Off, oN, 'yes', ~, Null, nULL]",
        [True, True, True, False, False, "oN", "yes", None, None, "nULL"],
    ),
    ("[0755, 0o17, 089, 0x_1F, -0x1F, 0b11, 1_000, 1_]", [493, 15, 89, 31, -31, 3, 1000, 1]),
    ("[1:30, 1e999, _1, ._5, 1e, =, <<, 0x1p2]", ["1:30", "1e999", "_1", "._5", "1e", "=", "<<", "0x1p2"]),
    ("[2001-01-01, 2001-01-01T10:00:00Z]", ["2001-01-01", "2001-01-01T10:00:00Z"]),
    ("[9223372036854775807, 9223372036854775808, 18446744073709551616]", [2**63 - 1, 2.0**63, 2.0**64]),
    ("[1e18, 1e21, 1234567890123456789.0]", [10**18, 1e21, 1234567890123456800]),
    ("[0xFFFFFFFFFFFFFFFFF, " + "9" * 5000 + "]", ["0xFFFFFFFFFFFFFFFFF", "9" * 5000]),
    ("{1: a, yes: b, 0x10: c, 1.5: d, 1e3: e}", {"1": "a", "true": "b", "16": "c", "1.5": "d", "1000": "e"}),
    ("{3.10: a, 1e6: b, 1e-5: c}", {"3.1": "a", "1e+06": "b", "1e-05": "c"}),
    ("{&a 1e6: *a}", {"1e+06": 1000000}),
    ("{a: 1, <<: {a: 2, b: 2}, b: 3}", {"a": 2, "b": 3}),
    ("{<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 1}, '<<': 1}", {"a": 1, "b": 2, "c": 1, "<<": 1}),
    ("[!!str 1, !!int '1', !!float 1, !!bool 'yes', !!null '', !foo 1, ! 1]", ["1", 1, 1, True, None, "1", "1"]),
    ("[!!binary aGk=, !!binary /w==, !!timestamp 2001-01-01, !!set {a}]", ["hi", "\ufffd", "2001-01-01", {"a": None}]),
    ("[&a 1, &a 2, *a]", [1, 2, 2]),
    ('{\n\t"a":\t["\\ud83d\\ude00", "\\ud83d", "\\/", 1.0, "yes"]}', {"a": ["\U0001f600", "\ufffd", "/", 1, "yes"]}),
    ("a: ray:{{ .Values.tag }}", {"a": "ray:{{ .Values.tag }}"}),
    ("# nothing\n---\n", None),
]


@pytest.mark.parametrize(("text", "expected"), AS_KUBECTL, ids=[text[:30] for text, _ in AS_KUBECTL])
def test_values_read_as_kubectl_reads_them(text, expected):
    # As JSON, because 1 == 1.0 == True in Python.
    assert json.dumps(parse_value(text), sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize(
    ("text", "line", "field", "words"),
    [
        ("a:\n- b: 1\n  b: 2", 3, "a[0].b", "duplicate key, first set on line 2"),
        ('{"a": {"b": 1,\n"b": 2}}', 1, "a.b", "duplicate key"),
        ("y: 1\non: 2", 2, "true", "duplicate key"),
        ("a:\n\tb: 1", 2, "", "cannot start any token"),
        ("a:\n  b: {{ .Values.b }}", 2, "a.b", "template"),
        ("a: *b", 1, "a", "unknown alias"),
        ("a: &b [*b]", 1, "a[0]", "Define it in full earlier"),
        ("a: .inf", 1, "a", "put it in quotes"),
        ("a: [1, .nan]", 1, "a[1]", "put it in quotes"),
        ("a: {~: 1}", 1, "a", "reads as null"),
        ("a: {[1]: 1}", 1, "a", "a key is a mapping or a list"),
        ("18446744073709551615: a", 1, "", "round or refuse"),
        ("0.123456789: a", 1, "", "round or refuse"),
        (".inf: a", 1, "", "round or refuse"),
        ("a: {<<: 1}", 1, "a.<<", "only mappings can be merged"),
        ("a: !!int 1.5", 1, "a", "does not fit its tag !!int"),
        ("a: !!binary '*'", 1, "a", "not base64"),
        ("a: 1\nb: \ud800", 0, "", "unacceptable character"),
        ("a: 1\n---\nb: 1", 3, "", "second document"),
    ],
    ids=ascii,
)
def test_an_error_gives_line_field_and_fix(text, line, field, words):
    with pytest.raises(YamlError) as caught:
        parse_value(text)
    assert (caught.value.line, caught.value.field) == (line, field)
    assert words in str(caught.value)


@pytest.mark.parametrize("text", ['a: "\\ud83d"', 'a: "\\UFFFFFFFF"', "a: !%ED%A0%80 b"])
def test_an_escape_that_is_no_character_is_refused(text):
    with pytest.raises(YamlError):
        parse_value(text)


def test_a_key_cannot_put_escape_codes_in_a_message():
    with pytest.raises(YamlError) as caught:
        parse_value('"\\e[2J": .inf')
    assert str(caught.value).startswith("line 1: \\x1b[2J: ")


def test_without_strict_keys_the_last_value_wins():
    assert parse_value("a: {b: 1}\na: {c: 2}", strict_keys=False) == {"a": {"c": 2}}


def test_an_alias_is_a_copy():
    value = parse_value("a: &a {b: [1]}\nc: *a\nd: {<<: *a}")
    value["a"]["b"].append(2)
    assert value["c"] == value["d"] == {"b": [1]}


@pytest.mark.parametrize(
    ("limits", "within", "past"),
    [
        (Limits(size=4), "éé", "ééa"),
        (Limits(depth=2), "[[1]]", "[[[1]]]"),
        (Limits(depth=3), "[&a [[1]], *a]", "[&a [[1]], [*a]]"),
        (Limits(nodes=6), "[&a [1, 2], *a, *a]", "[&a [1, 2], *a, *a, *a]"),
        (Limits(size=60), f"[&a {'x' * 30}, *a, *a]", f"[&a {'x' * 30}, *a, *a, *a]"),
    ],
)
def test_each_limit_is_exact(limits, within, past):
    assert parse_value(within, limits) == yaml.safe_load(within)
    with pytest.raises(YamlError, match="limit of"):
        parse_value(past, limits)


BOMBS = {
    "lists": "[" * 100_000,
    "json": '{"a":' * 100_000 + "1" + "}" * 100_000,
    "block": "- " * 100_000,
    "aliases": "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)),
    "merges": "a0: &a0 {a: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: *a{n}, b{n}: *a{n}}}\n" for n in range(40)),
    "strings": f"[&a {'x' * 100_000}{', *a' * 1000}]",
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_default_limits_stop_a_bomb(name):
    with pytest.raises(YamlError, match=r"limit of|depth"):
        parse_value(BOMBS[name])


PIECES = [
    *"{}[],:\"'\n\t\r\\#|>?%!-.0_ae \x00\x85\ud800\ufeff",
    *("a: ", "- ", "\n  ", "&a ", "*a ", "<<: ", "---\n", "!!int ", "!!float ", "!!binary ", "\\ud800", ".nan"),
    *("1e400", "9" * 20, "0x", "~", '{"a":', "{{"),
]


@seed(1)
@settings(max_examples=250, deadline=None, database=None)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.booleans())
def test_any_text_gives_json_or_a_user_error(text, strict_keys):
    try:
        value = parse_value(text, strict_keys=strict_keys)
    except UserError as error:
        assert str(error).isprintable()
    else:
        assert orjson.loads(orjson.dumps(value)) == value
