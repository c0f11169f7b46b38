"""Real Ray and its real autoscaler, under the real Kueue."""

import re
import shutil

import pytest

from local.driver import run

pytestmark = [
    pytest.mark.ray,
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("kueue"), reason="kueue is not on PATH"),
]


# The built-in integration asks for the whole scale-up at once, so it does not get the one GPU that would fit.
@pytest.mark.parametrize(("variant", "groups"), [("external", "cpu cpu gpu"), ("built-in", "cpu cpu cpu")])
def test_a_program_that_quota_refuses_its_first_group_ends_on_the_second_within_two_minutes(variant, groups):
    options = ["--config=plugins/kueue/examples/config.yaml", f"--variant={variant}", "--capacity=nvidia.com/gpu=8"]
    done = run(*options, "plugins/kueue/examples/elastic.yaml")
    print(done.stdout)
    assert done.returncode == 0
    assert "nvidia.com/gpu in flavor any-node" in done.stdout
    seconds = re.search(rf"Ray has {groups} headgroup after (\d+) s", done.stdout)
    assert seconds
    assert int(seconds[1]) < 120
