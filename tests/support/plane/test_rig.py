"""The rig keeps its own promises, on which other tests rest."""

import json
import sys

import pytest

from support import until

pytestmark = pytest.mark.plane(operator=False)


def config_map(name):
    return {"kind": "ConfigMap", "metadata": {"name": name}}


def through(cluster, proxy, path, method="GET", **options):
    headers = {"Authorization": f"Bearer {cluster.tokens['operator']}"}
    return cluster.fetch(proxy.url + path, method, headers=headers, **options)


def test_the_network_has_only_loopback_and_no_default_route(cluster):
    script = "import socket; print([name for _, name in socket.if_nameindex()], socket.gethostbyname('a.b.svc'))"
    assert cluster.run(sys.executable, "-c", script).stdout.split() == ["['lo']", "127.0.0.1"]
    routes = [line.split()[1] for line in cluster.run("cat", "/proc/net/route").stdout.splitlines()[1:]]
    assert "00000000" not in routes


def test_rbac_is_enforced(cluster, ns):
    account = f"--as=system:serviceaccount:{ns.name}:default"
    assert "Forbidden" in cluster.run("kubectl", "get", "secrets", account).stderr


def test_a_queue_made_later_is_opened(ns):
    ns.create({"kind": "Queue.scheduling.volcano.sh", "metadata": {"name": ns.name}})
    until("it is open", lambda: ns.status(ns.name, "Queue.scheduling.volcano.sh").get("state") == "Open")


def test_a_restarted_head_has_a_new_session_and_no_records(cluster, ns):
    labels = {"ray.io/node-type": "head", "ray.io/cluster": "c"}
    spec = {"containers": [{"name": "ray", "image": "ray"}]}
    ns.create({"kind": "Pod", "metadata": {"name": "head", "labels": labels}, "spec": spec})
    [head] = until("the head runs", ns.running)
    api = f"http://{head['status']['podIP']}:8265/api"
    job = {"submission_id": "a", "entrypoint": "serve"}
    session = json.loads(cluster.fetch(f"{api}/version")[1])["session_name"]
    assert [cluster.fetch(f"{api}/jobs/", "POST", json=job)[0] for _ in range(2)] == [200, 500]

    ns.restart(head)

    assert json.loads(cluster.fetch(f"{api}/version")[1])["session_name"] != session
    assert cluster.fetch(f"{api}/jobs/a")[0] == 404


def test_a_refused_write_is_not_made_and_one_whose_reply_is_lost_is(cluster, ns, proxy):
    path = f"/api/v1/namespaces/{ns.name}/configmaps"
    proxy.answer(429, verb="create", resource="configmaps")
    proxy.lose_reply(namespace=ns.name)

    assert through(cluster, proxy, path, "POST", json=config_map("refused"))[0] == 429
    with pytest.raises(Exception, match=r"disconnected|reset"):
        through(cluster, proxy, path, "POST", json=config_map("lost"))

    assert {"refused", "lost"} & {found["metadata"]["name"] for found in ns.list("ConfigMap")} == {"lost"}
    assert [request.status for request in proxy.writes()] == [429, 201]


def test_a_watch_loses_only_the_dropped_events(cluster, ns, proxy):
    ns.create_all([config_map("kept"), config_map("dropped")])
    proxy.drop_events(lambda _, obj: obj["metadata"]["name"] == "dropped")

    _, text = through(cluster, proxy, f"/api/v1/namespaces/{ns.name}/configmaps?watch=1&timeoutSeconds=1")

    assert {"kept", "dropped"} & {json.loads(line)["object"]["metadata"]["name"] for line in text.splitlines()} == {
        "kept"
    }


def test_the_proxy_comes_back_at_the_same_address(cluster, proxy):
    with proxy.away(), pytest.raises(Exception, match="Cannot connect"):
        through(cluster, proxy, "/readyz")
    assert through(cluster, proxy, "/readyz") == (200, "ok")
