"""The `ray start` command, as a real shell hands it to a stand-in `ray`."""

import json
import subprocess

import pytest

from support import group, ray_cluster
from support.offline import Offline, ray_template

FIXED = {"block": "", "metrics-export-port": "8080", "dashboard-agent-listen-port": "52365"}
RAY = 'exec() { "$@"; }; ray() { printf "%s\\n" "$@"; }; '
NO_RAY = {"PATH": "/usr/bin:/bin"}
"""So that a script that gets past the stand-in cannot start a real Ray."""


def run(container):
    assert container["command"] == ["/bin/bash", "-c", "--"]
    done = subprocess.run(["bash", "-c", RAY + container["args"][0]], capture_output=True, text=True, env=NO_RAY)
    return done.stdout.splitlines()


def flags(container):
    first, *rest = run(container)
    assert first == "start"
    return dict(word.removeprefix("--").partition("=")[::2] for word in rest)


def worker(container=None, **fields):
    return Offline(ray_cluster(groups=[group(template=ray_template(**container or {}), **fields)])).ray("worker")


def test_the_head_listens_and_the_workers_dial_its_port():
    cluster = Offline(ray_cluster(head={"rayStartParams": {"port": "7000", "block": "false"}}))
    head = {"head": "", "dashboard-host": "0.0.0.0", "port": "7000", "num-cpus": "1", "memory": str(2 * 2**30)}
    assert flags(cluster.ray("head")) == FIXED | head
    dial = {"address": "c-head-svc.ns.svc.cluster.local:7000", "num-cpus": "1", "memory": str(2**30)}
    assert flags(cluster.ray("worker")) == FIXED | dial


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"limits": {"cpu": "1500m"}, "requests": {"cpu": "1"}}, {"num-cpus": "2"}),
        ({"requests": {"cpu": "100m", "memory": "1Gi"}}, {"num-cpus": "1"}),
        ({"limits": {"cpu": "0", "memory": "1G"}}, {"memory": "1000000000"}),
        ({"limits": {"amd.com/gpu": "0", "nvidia.com/gpu": 2}}, {"num-gpus": "2"}),
        ({"limits": {"nvidia.com/mig-2g.32gb": "3"}}, {"num-gpus": "3"}),
        ({"limits": {"google.com/tpu": "4"}}, {"resources": '{"TPU":4}'}),
        ({"limits": {"aws.amazon.com/neuroncore": "2"}}, {"resources": '{"neuron_cores":2}'}),
    ],
)
def test_ray_is_told_the_containers_size(resources, expected):
    found = flags(worker({"resources": resources}))
    assert {key: found[key] for key in found.keys() - {*FIXED, "address"}} == expected


@pytest.mark.parametrize("spelling", ["""'{"a": 1}'""", r'"{\"a\": 1}"'])
def test_accelerators_join_the_users_resources_however_those_are_quoted(spelling):
    limits = {"limits": {"google.com/tpu": "4", "nvidia.com/gpu": "1"}}
    found = flags(worker({"resources": limits}, rayStartParams={"resources": spelling}))
    assert (json.loads(found["resources"]), found["num-gpus"]) == ({"a": 1, "TPU": 4}, "1")


def test_the_groups_resources_and_labels_beat_the_containers():
    resources = {"CPU": "2.5", "memory": "1Ki", "GPU": "1", "it's": "0.5", "TPU": "8"}
    limits = {"limits": {"cpu": "9", "google.com/tpu": "4"}}
    found = flags(worker({"resources": limits}, resources=resources, labels={"z": "1", "a": "2"}))
    assert [found[key] for key in ("num-cpus", "memory", "num-gpus", "labels")] == ["3", "1024", "1", "a=2,z=1"]
    assert json.loads(found["resources"]) == {"it's": 0.5, "TPU": 8}


def test_params_win_are_expanded_and_switch_flags():
    params = {"num-cpus": "$((1+2))", "on": "True", "off": "false", "include-dashboard": "false"}
    found = flags(worker({"resources": {"limits": {"cpu": "9"}}}, rayStartParams=params))
    assert [found.get(key) for key in params] == ["3", "", None, "false"]


@pytest.mark.parametrize(
    ("container", "begins"),
    [
        ({"command": ["echo"], "args": ["hello"]}, ["hello", "start"]),
        ({"command": ["bash", "-c"], "args": ["echo a b # note"]}, ["a b", "start"]),
        ({"command": ["false"]}, []),
    ],
)
def test_the_users_command_runs_first_and_ray_only_if_it_succeeds(container, begins):
    assert run(worker(container))[:2] == begins


def test_a_command_that_starts_ray_or_is_marked_as_the_users_is_untouched():
    assert worker({"args": ["ray start --block"]})["args"] == ["ray start --block"]
    own = {"ray.io/overwrite-container-cmd": "true"}
    cluster = Offline(ray_cluster(annotations=own, head={"template": ray_template(args=["mine"])}))
    assert cluster.ray("head")["args"] == ["mine"]
