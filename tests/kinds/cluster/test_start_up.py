"""How soon a pod is found ready: the probes, and `wait-gcs-ready` under a real bash."""

import socket
import subprocess
import threading

import pytest

from rayop.kinds.cluster.render.injected.wait_for_gcs import SCRIPT
from support import group, ray_cluster
from support.offline import Offline, ray_template

HTTP2_SETTINGS = bytes.fromhex("000006040000000000000400400000")
"""The frame with which a gRPC server opens a connection."""


@pytest.mark.parametrize("version", ["2.46.0", "2.61.0"])
@pytest.mark.parametrize("role", ["head", "worker"])
def test_a_start_is_probed_every_second_and_a_steady_pod_as_rarely_as_under_kuberay(version, role):
    ray = Offline(ray_cluster(rayVersion=version)).ray(role)
    start, live, ready = ray["startupProbe"], ray["livenessProbe"], ray["readinessProbe"]
    assert [probe["periodSeconds"] for probe in (start, live, ready)] == [1, 5, 5]
    assert ready["initialDelaySeconds"] <= start["initialDelaySeconds"]
    assert start["failureThreshold"] == 30 + 120 * 5
    assert (start.get("httpGet"), start.get("exec")) == (live.get("httpGet"), live.get("exec"))


@pytest.mark.parametrize("name", ["startupProbe", "livenessProbe", "readinessProbe"])
def test_no_start_up_probe_holds_back_a_probe_of_the_users(name):
    own = {name: {"tcpSocket": {"port": 1}}}
    ray = Offline(ray_cluster(groups=[group(template=ray_template(**own))])).ray("worker")
    assert (ray[name], ray.get("startupProbe")) == (own[name], own.get("startupProbe"))


def wait_for_gcs(port, cli_code=0):
    """What the script does until it ends or has slept twice, with stand-ins for Ray's CLI and for `sleep`."""
    stand_ins = f"""exec 3>&1
    ray() {{ echo "$*" >&3; return {cli_code}; }}
    sleep() {{ echo slept; if [ -n "$slept" ]; then exit 9; fi; slept=1; }}
    """
    script = stand_ins + SCRIPT.format(host="127.0.0.1", port=port)
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()[1:]


@pytest.fixture
def gcs():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield server


def test_a_gcs_that_speaks_ends_the_wait_without_rays_cli(gcs):
    def greet():
        with gcs.accept()[0] as connection:
            connection.sendall(HTTP2_SETTINGS)

    gcs.listen()
    threading.Thread(target=greet, daemon=True).start()
    assert wait_for_gcs(gcs.getsockname()[1]) == (0, [])


def test_a_closed_port_is_tried_again_without_rays_cli(gcs):
    assert wait_for_gcs(gcs.getsockname()[1]) == (9, ["slept", "slept"])


def test_rays_cli_decides_about_a_port_that_stays_silent(gcs):
    gcs.listen()
    port = gcs.getsockname()[1]
    check = f"health-check --address 127.0.0.1:{port}"
    assert wait_for_gcs(port) == (0, [check])
    assert wait_for_gcs(port, cli_code=1) == (9, [check, "slept", check, "slept"])
