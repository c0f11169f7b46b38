"""Writes that are throttled, fail, lose their reply, or meet a webhook or a quota."""

import base64
import contextlib
import itertools
import ssl
import time

import pytest
from aiohttp import web

from faults.life import POD_GROUP, VOLCANO, ran_once, says, small_job, unharmed
from rayop.kube.connection.client import DEADLINE_SECONDS
from support import ApiError, dig, group, ray_cluster, template, until
from support.plane.proxy import WRITES

pytestmark = pytest.mark.plane(operator=False)


def once_each():
    """Picks the first try at each kind of write, where each step of a status or of the metadata is a kind."""
    seen = set()

    def first(request):
        body = request.json() if request.body else {}
        step = dig(body, "status.jobDeploymentStatus"), dig(body, "metadata.labels", {}).get("ray.io/node-type")
        kind = request.verb, request.resource, *step, b'sent\\"' in request.body
        return request.resource != "events" and kind not in seen and not seen.add(kind)

    return first


def test_a_job_runs_once_though_each_kind_of_write_fails_once(cluster, proxy, spaces):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    faults = {
        429: lambda **match: proxy.answer(429, retry_after=1, **match),
        500: lambda **match: proxy.answer(500, **match),
        409: lambda **match: proxy.answer(409, **match),
        "lost": proxy.lose_reply,
    }
    cases = []
    for name, mode in [*((name, "HTTPMode") for name in faults), ("lost", "K8sJobMode")]:
        ns = spaces()
        cases.append((ns, faults[name](times=None, verb=WRITES, namespace=ns.name, when=once_each())))
        ns.create(small_job(mode=mode))
    for ns, rule in cases:
        ns.reaches("Complete", seconds=120)
        ran_once(ns)
        assert rule.hits >= 8
    tries = proxy.writes(namespace=cases[0][0].name, verb="create", resource="rayclusters")
    assert [each.status for each in tries] == [429, 201]
    assert tries[1].at - tries[0].at >= 0.99, "Retry-After was not waited out"
    unharmed(operator)


@contextlib.contextmanager
def webhook(ns, hangs):
    """A real admission webhook for this namespace's pods. One that hangs never takes up its connections."""

    async def refuse(request):
        review = await request.json()
        answer = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "no pods on Fridays"}}
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": answer})

    async def serve():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*(ns.cluster.folder / f"certificates/tls.{part}" for part in ("crt", "key")))
        await (runner := web.ServerRunner(web.Server(refuse, access_log=None), shutdown_timeout=0.1)).setup()
        await web.SockSite(runner, listener, ssl_context=tls).start()
        return runner

    def in_force():
        try:
            pod = {"metadata": {"name": "p"}, **template()}
            ns.cluster.request("POST", f"/api/v1/namespaces/{ns.name}/pods?dryRun=All", pod)
        except ApiError as error:
            return "webhook" in str(error)

    with ns.cluster.sandbox.listen("127.0.0.1") as listener:
        hook = {
            "name": "pods.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}", "caBundle": ca_bundle(ns)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 1 if hangs else 10,
        }
        runner = None if hangs else ns.cluster.loop.run(serve())
        ns.create({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": ns.name}, "webhooks": [hook]})
        until("the webhook is in force", in_force)
        yield
        ns.delete("ValidatingWebhookConfiguration", ns.name)
        if runner:
            ns.cluster.loop.run(runner.cleanup())


def ca_bundle(ns):
    return base64.b64encode((ns.cluster.folder / "certificates/ca.crt").read_bytes()).decode()


def test_a_webhook_or_a_quota_is_quoted_in_the_status_and_outlasted(cluster, proxy, spaces):
    operator = cluster.operator(VOLCANO, proxy=proxy)
    refused, hung, full, free = everywhere = [spaces() for _ in range(4)]
    full.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}}})
    until("the quota is in force", lambda: dig(full.read("ResourceQuota", "q"), "status.used"))
    with webhook(refused, hangs=False), webhook(hung, hangs=True):
        for ns in everywhere:
            ns.create(small_job())
        says(refused, "no pods on Fridays")
        says(hung, "failed calling webhook")
        says(full, "exceeded quota")
        free.reaches("Complete")
        tries = proxy.writes(namespace=refused.name, resource="pods")
    for number, (one, then) in enumerate(itertools.pairwise(tries)):
        assert then.at - one.at >= min(0.2 * 2**number, 48) - 0.02, "it did not back off"
    full.delete("ResourceQuota", "q")
    for ns in everywhere:
        ns.reaches("Complete", seconds=120)
        ran_once(ns)
    unharmed(operator)


def test_writes_that_hang_in_one_namespace_leave_room_for_another(cluster, proxy, spaces):
    cluster.operator(proxy=proxy)
    slow, other = spaces(), spaces()
    workers = {"verb": "create", "resource": "pods", "when": lambda request: b"-worker-" in request.body}
    hung = proxy.delay(3600, times=None, namespace=slow.name, **workers)
    slow.create_all(ray_cluster(f"c{n}", groups=[group(replicas=12)]) for n in range(14))
    until("its writes hang", lambda: hung.hits >= 48)
    until("they stop coming", lambda: time.monotonic() - proxy.writes(**workers)[-1].at > 1)
    waiting = hung.hits

    other.create(small_job())

    other.reaches("Complete")
    first = proxy.writes(namespace=slow.name, **workers)[0]
    assert proxy.writes(namespace=other.name)[0].at < first.at + DEADLINE_SECONDS, (
        f"it waited behind {waiting} hung writes"
    )


def test_a_gang_that_can_be_neither_written_nor_read_is_reported_and_blocks_no_suspension(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    broken = {"resource": "podgroups", "verb": ("create", "get"), "message": "conversion webhook failed"}
    proxy.answer(500, times=None, **broken)
    ns.create(small_job())
    says(ns, "conversion webhook failed", seconds=20)
    ns.edit("RayJob", "j", suspend=True)
    ns.reaches("Suspended")
    assert not ns.pods(ever=True) and not ns.ever(POD_GROUP)


@pytest.mark.slow
def test_a_write_that_is_never_answered_is_given_up_and_tried_again(cluster, proxy, ns):
    cluster.operator(VOLCANO, proxy=proxy)
    hung = proxy.delay(3600, verb="create", resource="pods")
    ns.create(small_job())
    ns.reaches("Complete", seconds=DEADLINE_SECONDS + 60)
    assert hung.hits == 1
    ran_once(ns)
