"""A change of passing details in a message is told from a change of its cause."""

import pytest

from rayop.reconcile.details import only_details_differ


@pytest.mark.parametrize(
    ("stored", "new"),
    [
        ("0/3 nodes are available: 3 Insufficient cpu.", "0/14 nodes are available: 14 Insufficient cpu."),
        ("pod c-gpu-worker-bx2k9 of gpu: Unschedulable", "pod c-gpu-worker-zzt4w of gpu: Unschedulable"),
        ("pod c-head-bx2k9 of headgroup: Error", "pod c-head-zzt4w of headgroup: Error"),
    ],
)
def test_a_new_count_or_pod_suffix_is_a_detail(stored, new):
    assert only_details_differ({"conditions": [{"message": stored}]}, {"conditions": [{"message": new}]})
    assert not only_details_differ({"podName": stored}, {"podName": new})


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
def test_a_new_cause_name_version_or_quantity_is_no_detail(stored, new):
    assert not only_details_differ({"message": stored}, {"message": new})
