"""The plugin under the real operator and control plane, with the mock service inside the cluster's network."""

import json
from pathlib import Path

import pytest

from rayop_rest_capacity.service import Service
from support import group, never, until
from support.installing import as_installed

pytestmark = pytest.mark.plane(operator=False)


def test_it_holds_rejects_evicts_and_releases_on_deletion(cluster, ns, tmp_path):
    with Service(4, cluster.sandbox.listen("127.0.0.1", 8642)).running() as service:
        config = {"admission": "rest-capacity", "plugins": {"rest-capacity": {"url": service.url, "pollSeconds": 0.3}}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        env = as_installed(tmp_path, "rest-capacity", Path(__file__).parents[1] / "rayop_rest_capacity")
        cluster.operator(f"--config={tmp_path}/config.yaml", env=env)

        first = ns.job("first", "serve", mode="HTTPMode")["metadata"]["uid"]
        ns.job("huge", groups=[group(replicas=9)])
        assert "has 4 in all" in ns.reaches("Failed", "huge")["message"]
        ns.in_ray("first")

        service.revoked.add(first)
        until("it runs again", lambda: len(ns.ray.runs) == 2)
        ns.in_ray("first")
        assert ns.status("first")["failed"] == 0

        ns.job("second", mode="HTTPMode")
        until("the second is held", lambda: "has 1 free" in ns.status("second").get("message", ""))
        with ns.lingering(ns.running(of="first")):
            ns.delete("RayJob", "first")
            never("it releases while its pods live", lambda: first not in service.held, seconds=1)
        ns.reaches("Complete", "second")
        until("nothing is held, and the first is gone", lambda: not service.held and not ns.get("RayJob", "first"))
