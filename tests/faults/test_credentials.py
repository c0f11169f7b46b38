"""Credentials that change under a running operator."""

import json

import pytest

from faults.life import small_job, unharmed
from support import until

pytestmark = pytest.mark.plane(operator=False)
PLUGIN = """
expiry=$(date -u -d '+4 seconds' +%Y-%m-%dT%H:%M:%SZ)
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
  "status": {"token": "%s", "expirationTimestamp": "%s"}}' "$(cat "$0")" "$expiry"
"""


@pytest.fixture
def tokens(ns):
    """Two real tokens of one service account."""
    ns.create({"kind": "ServiceAccount", "metadata": {"name": "rayop"}})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "rayop", "namespace": ns.name}]
    ns.create({"kind": "ClusterRoleBinding", "metadata": {"name": ns.name}, "roleRef": role, "subjects": subjects})
    path = f"/api/v1/namespaces/{ns.name}/serviceaccounts/rayop/token"
    return [ns.cluster.request("POST", path, {"spec": {}})["status"]["token"] for _ in range(2)]


def start(cluster, proxy, folder, user):
    config = json.loads(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"], config["users"][0]["user"] = proxy.url, user
    (folder / "kubeconfig").write_text(json.dumps(config))
    return cluster.operator(kubeconfig=folder / "kubeconfig")


def bearing(token):
    return lambda request: request.headers.get("Authorization") == f"Bearer {token}"


def test_a_rotated_token_is_read_as_soon_as_the_old_one_is_refused(cluster, proxy, ns, tokens, tmp_path):
    (file := tmp_path / "token").write_text(tokens[0])
    operator = start(cluster, proxy, tmp_path, {"tokenFile": str(file)})
    file.write_text(tokens[1])
    refusals = proxy.answer(401, times=None, when=bearing(tokens[0]))
    proxy.cut_watches()
    ns.create(small_job())
    ns.reaches("Complete", seconds=45)
    assert refusals.hits
    unharmed(operator)


def test_exec_credentials_are_renewed_before_they_expire(cluster, proxy, ns, tokens, tmp_path):
    (file := tmp_path / "token").write_text(tokens[0])
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", PLUGIN, str(file)]}
    operator = start(cluster, proxy, tmp_path, {"exec": {**plugin, "interactiveMode": "Never"}})
    file.write_text(tokens[1])
    ns.create(small_job(entrypoint="sleep 4"))
    ns.reaches("Complete")
    until("it cleans up", lambda: proxy.writes(verb="delete", namespace=ns.name))
    assert bearing(tokens[0])(proxy.requests[0])
    assert bearing(tokens[1])(proxy.writes(verb="delete", namespace=ns.name)[0])
    assert not proxy.seen(status=401)
    unharmed(operator)
