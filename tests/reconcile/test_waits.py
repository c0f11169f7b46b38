"""A wait keeps its message while only passing details change."""

import pytest

from rayop.reconcile.waits import stable_message


@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("0/3 nodes are available: 3 Insufficient cpu.", "0/14 nodes are available: 14 Insufficient cpu."),
        ("pod c-gpu-worker-bx2k9 of gpu: Unschedulable", "pod c-gpu-worker-zzt4w of gpu: Unschedulable"),
        ("pod c-head-bx2k9 of headgroup: Error", "pod c-head-zzt4w of headgroup: Error"),
        ("the next comes after a pause of 10s: Error", "the next comes after a pause of 1m20s: Error"),
    ],
)
def test_a_new_count_pod_suffix_or_pause_keeps_the_stored_message(stored, new):
    assert stable_message(stored, new) == stored


@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("", "0/3 nodes are available"),
        ("3 Insufficient cpu", "3 Insufficient memory"),
        ("queue team-1 is closed", "queue team-2 is closed"),
        ("cannot pull ray:2.58.0", "cannot pull ray:2.59.0"),
        ("it needs 4Gi", "it needs 8Gi"),
    ],
)
def test_a_new_cause_name_version_or_quantity_replaces_it(stored, new):
    assert stable_message(stored, new) == new
