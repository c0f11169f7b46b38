"""Manifests that run under KubeRay, each reduced from a public report, and that must run here too."""

import http.server
import os
import shutil
import subprocess
import threading

import pytest

from support import group, ray_cluster
from support.offline import Offline, env, ray_template


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["bash", "-c"]},
        {"command": ["/bin/bash", "-lc", "--"]},
        {"command": ["/usr/bin/env", "bash", "-euo", "pipefail", "-c"]},
        {"command": ["/bin/sh"], "args": ["-c"]},
        {"command": ["bash", "-c"], "args": [""]},
    ],
)
def test_a_command_that_only_names_a_shell_still_starts_ray(container):
    [script] = Offline(ray_cluster(head={"template": ray_template(**container)})).ray("head")["args"]
    stand_in, no_ray = 'exec() { "$@"; }; ray() { echo "$1"; }; ', {"PATH": "/usr/bin:/bin"}
    done = subprocess.run(["bash", "-c", stand_in + script], capture_output=True, text=True, env=no_ray)
    assert done.stdout == "start\n"


@pytest.mark.parametrize("owner", [0, 1], ids=["Ray's", "a sidecar's"])
def test_no_port_is_declared_twice_on_the_hosts_network(owner):
    template = ray_template()
    template["spec"]["containers"].append({"name": "exporter", "image": "exporter"})
    template["spec"]["containers"][owner]["ports"] = [{"name": "prom", "containerPort": 9101}]
    template["spec"]["hostNetwork"] = True
    workers = group(template=template, rayStartParams={"metrics-export-port": "9101"})
    containers = Offline(ray_cluster(groups=[workers])).pod("worker")["spec"]["containers"]
    assert [port["containerPort"] for container in containers for port in container.get("ports", ())] == [9101]


@pytest.mark.parametrize(
    ("version", "image", "patches"),
    [
        ("2.4.0", "mine", True),
        ("2.4.0", "rayproject/ray:2.52.0", True),
        ("", "rayproject/ray:2.6.3-gpu", True),
        ("2.7.0", "mine", False),
        ("", "mine:1.0", False),
    ],
)
def test_only_an_autoscaler_before_ray_2_7_may_patch_a_pod(version, image, patches):
    head = {"template": ray_template(image=image)}
    cluster = Offline(ray_cluster(head=head, rayVersion=version, enableInTreeAutoscaling=True))
    role = cluster.one("Role")
    rules = [rule for rule in role["rules"] if "pods" in rule["resources"] and "patch" in rule["verbs"]]
    assert [rule["resourceNames"] for rule in rules] == ([[cluster.pod("head")["metadata"]["name"]]] if patches else [])


def test_a_scheduler_label_is_ignored_where_no_scheduler_is_enabled():
    cluster = Offline(ray_cluster(labels={"ray.io/scheduler-name": "volcano"}))
    assert len(cluster.pods()) == 3


def test_auth_that_is_set_on_the_head_alone_reaches_the_workers():
    token = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "c", "key": "mine"}}}
    head = {"template": ray_template(env=[{"name": "RAY_AUTH_MODE", "value": "token"}, token])}
    cluster = Offline(ray_cluster(head=head))
    for container in (cluster.ray("worker"), cluster.pod("worker")["spec"]["initContainers"][0]):
        assert env(container)["RAY_AUTH_MODE"] == "token"
        assert token in container["env"]
    assert not cluster.all("Secret")


class Healthy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        asked_as_a_proxy = self.path.startswith("http://")
        self.send_response(502 if asked_as_a_proxy else 200)
        self.end_headers()
        self.wfile.write(b"success")


@pytest.mark.skipif(not shutil.which("wget"), reason="wget is not on PATH")
def test_a_probe_does_not_go_through_the_pods_proxy():
    with http.server.HTTPServer(("127.0.0.1", 0), Healthy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        workers = group(rayStartParams={"dashboard-agent-listen-port": str(server.server_port)})
        probe = Offline(ray_cluster(groups=[workers], rayVersion="2.46.0")).ray("worker")["readinessProbe"]["exec"][
            "command"
        ]
        proxied = {"PATH": os.environ["PATH"], "http_proxy": f"http://127.0.0.1:{server.server_port}"}
        done = subprocess.run(probe, env=proxied, capture_output=True)
        server.shutdown()
    assert done.returncode == 0
