"""Finds invalid objects that make no workload, and so would otherwise go unnoticed."""

from __future__ import annotations

from collections.abc import Iterator

from rayop.diagnose.explain.lookup import invalid_parents, spec_problems
from rayop.diagnose.findings import Finding
from rayop.diagnose.snapshot import Snapshot, title


def check_parents(snapshot: Snapshot) -> Iterator[Finding]:
    for obj in invalid_parents(snapshot):
        advice = "Correct the spec. `rayop plan -f FILE` gives the line."
        yield Finding("warning", title(obj), f"its spec is invalid: {spec_problems(snapshot, obj)}", advice)
