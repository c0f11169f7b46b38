"""The parsers that we wrote give a value or their one kind of error, whatever the text."""

import json
import math
import shlex
from decimal import Decimal
from fractions import Fraction

import orjson
import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from rayop.errors import UserError
from rayop.kinds.cluster.render.start import ray_start, read_resources
from rayop.kinds.job.validation import RUNTIME_ENV_LIMITS, entrypoint_resources, runtime_env
from rayop.kube.quantity import BINARY, DECIMAL, Quantity
from support import ApiError

quick = settings(max_examples=150, deadline=None, database=None)
NUMBERS = st.from_regex(r"[+-]?([0-9]{1,4}(\.[0-9]{0,4})?|\.[0-9]{1,4})", fullmatch=True)
SPELLINGS = st.builds(
    str.__add__, NUMBERS, st.sampled_from([*list(BINARY)[2:], *list(DECIMAL)[2:], "e3", "E-2", "e+0"])
)
YAML_BITS = ["a", ": ", "- ", "\n", "  ", "&x ", "*x", "<<", "[", "]", "{", "}", ",", "? ", "|", "'", '"', "---", "\0"]
YAML_BITS += ["!!binary ", "!!int ", "!!float ", "!x ", ".nan", "1e400", "9" * 30, '"\\ud800"', "%YAML ", "#", "\t"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def bomb(levels=30):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 [x]", *lines])


@seed(1)
@quick
@given(st.text("0123456789.+-eEinumkKMGB _٣²\n", max_size=12) | JSON | st.floats())
def test_anything_is_a_quantity_that_reads_back_or_a_value_error(value):
    try:
        quantity = Quantity.parse(value)
    except ValueError as error:
        assert "quantity" in str(error)
    else:
        assert Quantity.parse(str(quantity)) == quantity


@seed(1)
@quick
@given(SPELLINGS)
def test_a_quantity_is_what_kubernetes_client_reads_rounded_up(text):
    exact = Fraction(Decimal(parse_quantity(text))) * 1000
    assert abs(Quantity.parse(text).milli) == math.ceil(abs(exact))


@pytest.mark.plane(operator=False)
def test_quantities_mean_and_print_what_they_do_to_the_api_server(ns):
    texts = set()

    @seed(1)
    @quick
    @given(SPELLINGS)
    def collect(text):
        texts.add(text.lstrip("-"))

    def canonical(spellings):
        containers = [
            {"name": f"c{n}", "image": "i", "resources": {"requests": {"memory": text}}}
            for n, text in enumerate(spellings)
        ]
        pod = {"metadata": {"name": "p"}, "spec": {"containers": containers}}
        made = ns.cluster.request("POST", f"/api/v1/namespaces/{ns.name}/pods?dryRun=All", pod)
        return [container["resources"]["requests"]["memory"] for container in made["spec"]["containers"]]

    collect()
    ours = [Quantity.parse(text) for text in sorted(texts)]
    assert len(ours) > 50
    assert [Quantity.parse(text) for text in canonical(sorted(texts))] == ours
    assert canonical(map(str, ours)) == list(map(str, ours))
    for wrong in ("1GB", "1 Gi", "1K", "1ki", "0x10", "1,5"):
        with pytest.raises(ValueError, match="not a quantity"):
            Quantity.parse(wrong)
        with pytest.raises(ApiError):
            canonical([wrong])


@seed(1)
@quick
@given(st.text("{}[]\"'\\:, a1$\n\0", max_size=14))
def test_any_resources_param_is_read_as_a_map_or_left_to_the_shell(text):
    assert isinstance(read_resources(text), dict | None)


@seed(1)
@quick
@given(st.dictionaries(st.text(st.characters(codec="utf-8", exclude_characters="$"), max_size=6), st.integers(0, 99)))
def test_a_quoted_resources_param_is_read_as_the_shell_gives_it(custom):
    assert read_resources(shlex.quote(json.dumps(custom))) == custom


@seed(1)
@quick
@given(st.dictionaries(st.text("abc", min_size=1), st.sampled_from(["true", "False", "", "$A", "'x y'", "1"])))
def test_each_start_param_is_one_flag_and_false_is_none(params):
    flags = {word.partition("=")[0] for word in shlex.split(ray_start(params, head=False))[2:]}
    assert flags == {f"--{key}" for key, value in params.items() if value != "False"}


@seed(1)
@settings(quick, max_examples=400)
@given(st.lists(st.sampled_from(YAML_BITS), max_size=14).map("".join))
def test_any_runtime_env_is_a_json_map_or_a_user_error(text):
    for read in (runtime_env, entrypoint_resources):
        try:
            value = read(text)
        except UserError as error:
            assert str(error).encode()
        else:
            assert isinstance(value, dict)
            assert orjson.loads(orjson.dumps(value)) == value


@seed(1)
@quick
@given(st.dictionaries(st.text(max_size=4), JSON, max_size=3))
def test_a_runtime_env_survives_being_written_as_yaml(value):
    assert runtime_env(yaml.safe_dump(value, default_style='"')) == value


@pytest.mark.parametrize(
    "text",
    [bomb(), "a: &a [*a]", "a: " + "[" * 100_000, "a: " + "x" * RUNTIME_ENV_LIMITS.size],
    ids=["alias bomb", "cycle", "deep", "long"],
)
def test_a_runtime_env_beyond_the_limits_is_refused(text):
    with pytest.raises(UserError):
        runtime_env(text)


def test_a_large_real_runtime_env_is_within_the_limits():
    env = {"pip": [f"package-{n}==1.0" for n in range(3000)], "env_vars": {f"V{n}": "x" * 40 for n in range(2000)}}
    assert runtime_env(json.dumps(env)) == env
