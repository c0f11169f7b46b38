"""A kubelet reports a container's exit a second or two before its pod's phase. The job's log must outlive that."""

import pytest

from rayop.kube.kinds import condition
from support import ray_job
from support.offline import Offline


@pytest.mark.parametrize(("verdict", "state"), [("SUCCEEDED", "Complete"), ("FAILED", "Failed")])
def test_a_submitter_that_has_exited_is_left_to_complete(verdict, state):
    offline = Offline(ray_job())
    offline.starts_pods = offline.removes_pods = True
    offline.settle()
    (pod,) = offline.pods("submittergroup")
    terminated = {"terminated": {"exitCode": 0, "message": f"ray-job-status={verdict}"}}
    offline.patch(pod, {"status": {"containerStatuses": [{"name": "ray-job-submitter", "state": terminated}]}})
    offline.finish(verdict, "j")
    offline.advance(5)
    assert offline.state("j") == ("Running" if verdict == "FAILED" else "Complete")
    offline.patch(pod, {"status": {"phase": "Succeeded"}})
    assert condition(offline.one("Job"), "Complete") and offline.pods("submittergroup")
    assert offline.state("j") == state
