"""Real Ray and its real autoscaler, under the real Volcano."""

import re
import shutil

import pytest

from local.driver import run

pytestmark = [
    pytest.mark.ray,
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("vc-scheduler"), reason="vc-scheduler is not on PATH"),
]


def test_a_program_that_quota_refuses_its_first_group_ends_on_the_second_within_two_minutes():
    done = run("--batch-scheduler=volcano", "--capacity=nvidia.com/gpu=8", "examples/elastic/fall-back.yaml")
    assert done.returncode == 0, done.stdout
    assert "has no room for another replica of gpu" in done.stdout
    seconds = re.search(r"Ray has cpu cpu gpu headgroup after (\d+) s", done.stdout)
    assert seconds, done.stdout
    assert int(seconds[1]) < 120
