"""What a tenant's program prints shows no token on the workload, and stays out of the operator's log."""

import asyncio
import base64

import orjson
import pytest

from rayop.cache.pod import NO_AUTH
from rayop.kinds.service.serve.polls import ServeRequest
from rayop.kube.runtime import Runtime
from rayop.offline.polling import MemoryDashboard
from rayop.operator.polling.pollers.serve import ServePoller
from rayop.operator.polling.redaction import without_token
from rayop.reconcile.polls import DashboardAddress
from support import cluster_spec, template, until

TOKEN = "q7Zk+R2vXw9/Lm4TbY8cNd1FgH6jPs3A"
HEADER = "last available logs (truncated to 20,000 chars):\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"A={TOKEN} B={TOKEN}.", "A=<hidden> B=<hidden>."),
        (f"{HEADER}{TOKEN[5:]}\nend", f"{HEADER}<hidden>\nend"),
        (f"{HEADER}{TOKEN[-4:]}\nend", f"{HEADER}<hidden>\nend"),
        (f"| {TOKEN[:20]} |\n| {TOKEN[20:]} |", "| <hidden> |\n| <hidden> |"),
        (f"killed at {TOKEN[:9]}", "killed at <hidden>"),
        ("q7 and 3A are not the token", "q7 and 3A are not the token"),
    ],
)
def test_the_token_is_hidden_wherever_it_was_cut(text, shown):
    assert without_token(text, TOKEN) == shown


@pytest.mark.parametrize("inside", range(1, len(TOKEN)))
def test_our_own_cut_leaves_nothing_of_it(inside):
    dashboard = MemoryDashboard(None)
    dashboard.token = TOKEN
    quoted = dashboard.quote(f"start {TOKEN}" + "." * (100 - inside), 100)
    assert "start <hidden>".endswith(quoted.rstrip("."))


def test_serves_messages_show_no_token():
    failed = {"status": "DEPLOY_FAILED", "message": f"KeyError: {TOKEN}"}
    details = orjson.dumps({"applications": {"shop": failed | {"deployments": {"api": failed}}}})
    dashboard = MemoryDashboard(lambda _, method, *__: (200, details) if method == "GET" else (400, TOKEN.encode()))
    dashboard.token = TOKEN
    address = DashboardAddress("ns", "head", 8265, NO_AUTH)
    request = ServeRequest(subject="s", dashboard=address, config='{"applications": [{"name": "shop"}]}')

    reply = asyncio.run(ServePoller(dashboard, Runtime()).poll(request))

    shop = reply.applications["shop"]
    assert shop["message"] == shop["serveDeploymentStatuses"]["api"]["message"] == "KeyError: <hidden>"
    assert reply.refused == "<hidden>"


LITERAL = [{"name": "RAY_AUTH_MODE", "value": "token"}, {"name": "RAY_AUTH_TOKEN", "value": TOKEN}]


@pytest.mark.plane
def test_a_failed_jobs_output_shows_no_token_and_is_not_logged(operator, ns):
    data = {"auth_token": base64.b64encode(f"{TOKEN}\n".encode()).decode()}
    ns.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "data": data})
    literal = template()
    literal["spec"]["containers"][0]["env"] = LITERAL
    specs = {
        "secret": cluster_spec([], authOptions={"mode": "token", "secretName": "mine"}),
        "literal": cluster_spec([], head={"template": literal}),
    }
    for name, spec in specs.items():
        ns.job(name, "serve", mode="HTTPMode", rayClusterSpec=spec)
        ns.finish(ns.in_ray(name), "FAILED", f"{HEADER}{TOKEN[10:]}\nTOKEN={TOKEN}\nKEY=tenant-secret")
        assert ns.reaches("Failed", name)["message"] == f"{HEADER}<hidden>\nTOKEN=<hidden>\nKEY=tenant-secret"

    until("both failures are announced", lambda: str(ns.events()).count("KEY=tenant-secret") == 2)
    assert TOKEN[10:] not in str(ns.events()) + operator.log()
    assert "Attempt 1 failed (AppFailed)" in operator.log() and "tenant-secret" not in operator.log()
