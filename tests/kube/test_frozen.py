"""Frozen JSON that is kept for long shares its equal parts."""

import pytest

from rayop.kube.frozen import freeze_sharing


def container(value):
    return {"command": ["x" * 1000], "env": [{"name": "A", "value": value}]}


def test_equal_parts_are_one_read_only_object():
    one, other = freeze_sharing(container("1")), freeze_sharing(container("1"))
    assert one == container("1")
    assert one["env"] is other["env"]
    for part in (one, one["command"], one["env"], one["env"][0]):
        with pytest.raises(TypeError, match="read-only"):
            part.clear()


def test_values_that_only_python_calls_equal_stay_apart():
    assert [type(freeze_sharing(container(value))["env"][0]["value"]) for value in (1, True, 1.0)] == [int, bool, float]
