"""A RayJob's conditions and history on the real API server, under rayop's CRDs or those in $RIG_RAY_CRDS."""

import json
import time

import pytest

from support import until
from support.plane.cluster import OTHER_RAY_CRDS, needs_our_crds
from support.reading import event

pytestmark = pytest.mark.plane(flags=["--batch-scheduler=volcano"])


def explain(cluster, ns, *arguments):
    return cluster.run("rayop", "explain", "-n", ns.name, *arguments)


@needs_our_crds
def test_kubectl_waits_for_a_job_and_shows_its_queue(cluster, ns):
    ns.job("j", "sleep 1", mode="HTTPMode", labels={"volcano.sh/queue-name": "team-a"})
    cluster.kubectl("wait", "-n", ns.name, "rayjob/j", "--for=condition=Complete", "--timeout=60s")
    header, row = cluster.kubectl("get", "rayjobs", "-n", ns.name).splitlines()
    assert (header.split()[-1], row.split()[-1]) == ("QUEUE", "team-a")


def test_the_history_outlives_the_cluster_and_a_job_at_rest_is_not_written(cluster, ns, operator):
    def writes():
        counts = (line for line in operator.metrics().splitlines() if "request_duration_seconds_count" in line)
        return [line for line in counts if 'verb="PATCH"' in line]

    ns.job("j", "sleep 0; exit 1", mode="HTTPMode", backoffLimit=1)
    ns.reaches("Failed")
    assert "Attempt 2 failed (AppFailed)" in event(ns, "RayJobFailed", "j")["message"]
    until("the cluster and its pods are gone", lambda: not ns.all("RayCluster") and not ns.pods())
    report = json.loads(explain(cluster, ns, "j", "-o", "json").stdout)
    assert [(each["attempt"], each["reason"]) for each in report["attempts"]] == [(1, "AppFailed"), (2, "AppFailed")]
    before = writes()
    time.sleep(3)
    assert before and writes() == before
    assert "dropped the change" not in operator.log()
    assert ("conditions" in ns.status("j")) == (not OTHER_RAY_CRDS)


@pytest.mark.parametrize(("entrypoint", "code"), [("sleep 8", 0), ("sleep 0; exit 1", 3)])
def test_explain_exits_with_the_result_even_of_a_job_that_deletes_itself(cluster, ns, entrypoint, code):
    strategy = {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteCluster"}}
    ns.job("j", entrypoint, mode="HTTPMode", shutdownAfterJobFinishes=False, deletionStrategy=strategy)
    result = explain(cluster, ns, "j", "--watch", "--exit-status")
    assert (result.returncode, result.stderr) == (code, "")
