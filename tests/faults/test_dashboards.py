"""Dashboards that hang or talk nonsense, and the text and tokens that are sent to them."""

import base64
import json
from urllib.parse import parse_qs, quote

import pytest

from faults.life import VOLCANO, ran_once, says, serving, small_job, unharmed
from support import cluster_spec, group, until

pytestmark = pytest.mark.plane(flags=[VOLCANO])
FAULTS = {
    "hang": "no reply within",
    "html": "not JSON",
    "401": "HTTP 401",
    "500": "HTTP 500",
    "huge": "larger than",
    "redirect": "HTTP 307",
    "refuse": "does not answer",
}


def test_a_bad_dashboard_is_reported_stalls_no_other_and_gets_only_its_own_token(operator, spaces):
    spec = cluster_spec([group(replicas=1)], authOptions={"mode": "token"})
    sick, healthy = {fault: spaces() for fault in FAULTS}, spaces()
    for ns in sick.values():
        ns.create(small_job(entrypoint="serve", rayClusterSpec=spec))
    runs, tokens = {}, {}
    for fault, ns in sick.items():
        runs[fault], ns.ray.fault = ns.in_ray(), fault
        tokens[fault] = base64.b64decode(ns.all("Secret")[0]["data"]["auth_token"]).decode()

    healthy.create(small_job())
    healthy.reaches("Complete")
    for fault, ns in sick.items():
        says(ns, FAULTS[fault])
    for fault, ns in sick.items():
        ns.finish(runs[fault])
        ns.ray.fault = None

    for fault, ns in sick.items():
        ns.reaches("Complete")
        ran_once(ns)
        own = f"{runs[fault].cluster}-head-svc.{ns.name}.svc.cluster.local:8265", f"Bearer {tokens[fault]}"
        assert {(call.host, call.headers.get("x-ray-authorization")) for call in ns.ray.calls} == {own}
        assert not any("Authorization" in call.headers for call in ns.ray.calls)
        assert tokens[fault] not in operator.log() + str(ns.history("RayJob")) + str(ns.events())
    assert not any("x-ray-authorization" in call.headers for call in healthy.ray.calls)
    unharmed(operator)


def test_a_submission_whose_reply_is_lost_runs_once(ns):
    ns.ray.fault = "lose-reply"
    ns.create(small_job())
    ns.reaches("Complete")
    ran_once(ns)


def test_a_job_can_be_deleted_while_its_dashboard_hangs(ns):
    serving(ns)
    ns.ray.fault = "hang"
    ns.delete("RayJob", "j")
    until("it is gone", lambda: not ns.all("RayJob") and not ns.pods())


@pytest.mark.parametrize("job_id", ["../a b/%2F?x=1#'$(é)", ".."])
def test_a_jobs_id_metadata_and_runtime_env_reach_ray_as_text(ns, job_id):
    env = {"env_vars": {"A": "$(B) `c` '\"\n"}}
    ns.create(small_job(jobId=job_id, metadata=env["env_vars"], runtimeEnvYAML=json.dumps(env)))
    ns.reaches("Complete")
    (run,) = ns.ray.runs
    job = ns.get("RayJob", "j")
    mark = {"rayop.io/run": f"{job['metadata']['uid']}/{job['status']['rayClusterName']}"}
    assert (run.id, run.request["metadata"]) == (job_id, env["env_vars"] | mark)
    assert run.request["runtime_env"] == {"env_vars": env["env_vars"] | {"RAYOP_ATTEMPT": "1"}}
    escaped = "%2E%2E" if job_id == ".." else quote(job_id, safe="")
    log = until("its log is read", lambda: [call for call in ns.ray.calls if call.path.startswith("/api/v0/logs/")])[0]
    assert parse_qs(log.path.partition("?")[2])["submission_id"] == [job_id]
    paths = {call.path for call in ns.ray.calls}
    assert paths == {"/api/version", "/api/jobs/", f"/api/jobs/{escaped}", log.path}
