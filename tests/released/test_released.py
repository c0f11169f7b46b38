"""What a release offered keeps working. `offered.py` only ever grows."""

import pytest

from rayop.testing import Conformance, Harness, ray_job
from released import frozen_plugin, offered, surface


@pytest.mark.parametrize(
    ("released", "read"),
    [
        (offered.NAMES, surface.names),
        (offered.MEMBERS, surface.members),
        (offered.FLAGS, surface.flags),
        (offered.CONFIG, surface.config),
    ],
    ids=["names", "members", "flags", "config"],
)
def test_nothing_that_was_released_is_gone(released, read):
    now = read()
    gone = {owner: set(words.split()) - set(now[owner].split()) for owner, words in released.items()}
    assert {owner: words for owner, words in gone.items() if words} == {}


@pytest.mark.parametrize("name", offered.PARAMETERS)
def test_a_call_written_for_the_release_still_binds(name):
    before, now = offered.PARAMETERS[name], surface.parameters(surface.callables()[name])
    positional = [word.rstrip("=") for word in before.partition("*")[0].split()]
    assert [word.rstrip("=") for word in now.split()[: len(positional)]] == positional
    assert all(word in now.split() or f"{word}=" in now.split() for word in before.split())
    if not name.startswith("hook "):  # a hook takes only the arguments that it names
        added = set(now.split()) - set(before.split())
        assert all(word.endswith("=") or word.startswith("*") for word in added)


def test_the_harness_keeps_its_attributes():
    assert {"plugins", "scheduler", "starts_pods", "removes_pods", "created"} <= set(dir(Harness(frozen_plugin)))


class TestFrozenPlugin(Conformance):
    plugin = frozen_plugin


def test_the_frozen_plugin_places_explains_and_releases_a_job():
    harness = Harness(frozen_plugin, settings={"defaultLane": "fast"})
    harness.starts_pods = False
    harness.add(ray_job())
    sets = {"headgroup": 1, "workers": 2, "submittergroup": 1}
    assert harness.one("Ticket")["spec"] == {"lane": "fast", "members": 3, "cpu": "3500m", "sets": sets}
    assert [pod["spec"]["schedulerName"] for pod in harness.pods()] == ["frozen"] * 3
    assert harness.one("RayCluster")["metadata"]["annotations"]["frozen.example/child"] == "cluster"
    harness.refuse(harness.pods()[0], "no room")
    harness.advance(5)
    assert harness.message() == "frozen says: no room"
    harness.starts_pods = True
    harness.advance(5)
    harness.finish()
    harness.advance(5)
    assert (harness.state(), harness.all("Ticket")) == ("Complete", [])
