"""The conversation with Serve's REST API, against replies of any shape."""

import json

import pytest

from rayop.cache.pod import NO_AUTH
from rayop.kinds.service.serve.polls import ServeRequest
from rayop.offline.polling import MemoryDashboard
from rayop.offline.runtime import ManualRuntime, run
from rayop.operator.polling.dashboard import DashboardError
from rayop.operator.polling.pollers.serve import ServePoller
from rayop.reconcile.polls import DashboardAddress
from simulation.serve import Instance
from simulation.shop import apps


def request(config, **fields):
    return ServeRequest(subject="head", dashboard=DashboardAddress("ns", "svc", 8265, NO_AUTH), config=config, **fields)


def poller(respond):
    return ServePoller(MemoryDashboard(respond), ManualRuntime(0, seed=0))


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}", b'{"applications": []}'])
def test_a_reply_that_is_not_serves_is_an_error_and_no_config_is_sent(body):
    methods = []

    reply = run(poller(lambda _, method, *__: methods.append(method) or (200, body)).poll(request(apps())))

    assert reply.error and methods == ["GET"]


@pytest.mark.parametrize("odd", [None, 1, "text", [1], {"a": 1}, {"a": {"replicas": 1, "status": []}}])
def test_fields_of_an_unexpected_shape_are_passed_over(odd):
    application = dict.fromkeys(("status", "message", "deployments", "deployed_app_config"), odd)
    details = dict.fromkeys(("proxies", "controller_info", "proxy_location"), odd)
    body = json.dumps(details | {"applications": {"shop": application, "other": odd}}).encode()

    reply = run(poller(lambda *_: (200, body)).poll(request(apps())))

    assert not (reply.error or reply.all_running or reply.replicas) and "shop" in reply.applications


def test_after_a_put_whose_reply_was_lost_the_earlier_config_is_sent_again():
    ray, lose_reply = Instance("image"), False

    def respond(_, method, path, body):
        if method == "PUT":
            ray.config = body
            if lose_reply:
                raise DashboardError("no reply")
        return 200, json.dumps(ray.details()).encode()

    asking = poller(respond)
    run(asking.poll(request(apps("one"))))
    lose_reply = True
    assert run(asking.poll(request(apps("two")))).error
    lose_reply = False
    run(asking.poll(request(apps("one"))))

    assert ray.config == json.loads(apps("one"))


def test_with_no_controller_id_the_head_is_known_by_its_address():
    replicas = [{"state": "RUNNING", "node_id": node, "node_ip": f"192.0.2.{node}"} for node in "1233"]
    application = {"status": "RUNNING", "deployments": {"Till": {"replicas": replicas}}}
    proxies = {"1": {"node_ip": "192.0.2.1", "status": "HEALTHY"}}
    body = json.dumps({"applications": {"shop": application}, "proxies": proxies}).encode()

    reply = run(poller(lambda *_: (200, body)).poll(request("", head_address="192.0.2.1")))

    assert (reply.head_proxy_healthy, reply.proxied_workers, reply.running_replicas) == (True, 2, 4)


def test_a_config_that_is_accepted_after_a_refusal_is_not_sent_again():
    ray, answers = Instance("image"), [400, 200]

    def respond(_, method, path, body):
        if method == "GET":
            return 200, json.dumps(ray.details()).encode()
        if (status := answers.pop(0)) == 200:
            ray.config = body
        return status, b"ActorUnavailableError"

    asking, refused = poller(respond), []
    for _ in range(4):
        refused.append(bool(run(asking.poll(request(apps()))).refused))
        asking.runtime.advance(60)

    assert refused == [True, False, False, False] and not answers


@pytest.mark.parametrize(("applications", "deployments"), [(1, 500), (500, 1), (1, 20_000), (20_000, 0)])
def test_the_applications_of_two_clusters_fit_in_one_object_and_a_failure_is_never_left_out(applications, deployments):
    well = {"status": "HEALTHY", "message": "é" * (4000 if max(applications, deployments) == 500 else 20)}
    running = well | {"status": "RUNNING", "deployments": {f"Model{n}": well for n in range(deployments)}}
    failed = {"status": "UNHEALTHY", "deployments": {"Till": {"status": "UNHEALTHY", "message": "no database"}}}
    body = json.dumps({"applications": {f"app{n}": running for n in range(applications)} | {"zoo": failed}}).encode()

    reply = run(poller(lambda *_: (200, body)).poll(request("")))

    assert 2 * len(json.dumps(reply.applications, ensure_ascii=False).encode()) < 2**20
    assert reply.applications["zoo"] == {"status": "UNHEALTHY", "serveDeploymentStatuses": failed["deployments"]}
    assert not reply.all_running
