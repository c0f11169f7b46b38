"""A command line, a config file and a plugin that follow a release's docs keep working."""

import pytest
import typer

from rayop.cli import build
from rayop.config.settings import KUBERAY_VARIABLES, Config, scalar_keys, variable
from rayop.testing import Conformance, Harness, ray_job
from released import frozen_plugin, offered


@pytest.mark.parametrize("path", offered.FLAGS)
def test_a_command_takes_its_documented_flags(path):
    command = typer.main.get_command(build())
    for name in path.split()[1:]:
        command = command.commands[name]
    taken = {spelling for option in command.params for spelling in (*option.opts, *option.secondary_opts)}
    assert set(offered.FLAGS[path].split()) <= taken


def test_the_documented_config_keys_and_variables_are_read():
    assert set(offered.CONFIG["keys"].split()) <= {field.alias for field in Config.model_fields.values()}
    assert set(offered.CONFIG["variables"].split()) <= {*KUBERAY_VARIABLES, *map(variable, scalar_keys())}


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
