"""docs/promises.md names real tests, and docs/workloads.md gives the limits that the code has."""

import re
from pathlib import Path

from rayop.kinds.cluster.validation.rules import MAX_GROUPS, MAX_PODS
from rayop.kinds.job.validation import RUNTIME_ENV_LIMITS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/promises.md").read_text()
TEST = re.compile(r"`([\w/]+\.py)::(\w+)`")


def test_every_test_that_it_names_exists():
    named = TEST.findall(PAGE)
    assert len(named) == PAGE.count("::")
    assert [(path, name) for path, name in named if f"\ndef {name}(" not in (ROOT / path).read_text()] == []


def test_each_of_the_seven_promises_has_a_test():
    promises = [section for section in PAGE.split("\n## ") if section[0].isdigit()]
    assert [bool(TEST.search(section)) for section in promises] == [True] * 7


def test_the_documented_limits_are_the_codes():
    page = (ROOT / "docs/workloads.md").read_text()
    size, depth, nodes = RUNTIME_ENV_LIMITS.size // 1024, RUNTIME_ENV_LIMITS.depth, RUNTIME_ENV_LIMITS.nodes
    for limit in (f"{MAX_PODS:,} |", f"{MAX_GROUPS} |", f"{size} KiB |", f"{depth} levels", f"{nodes:,} values"):
        assert f"| {limit}" in page
