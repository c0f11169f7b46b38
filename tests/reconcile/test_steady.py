"""Under load, a steady workload's next pass comes late. So none is steady while it, or its quota, is waited for."""

import pytest

from rayop.kube.kinds import Key
from rayop.testing import Harness, ray_job

JOB = Key("RayJob", "default", "job")
MODES = ["HTTPMode", "K8sJobMode", "SidecarMode"]


def is_steady(harness):
    return harness._cluster.reconcile(JOB).steady


@pytest.mark.parametrize("mode", MODES)
def test_a_job_is_steady_while_it_runs_and_once_it_has_finished_but_not_while_it_starts(mode):
    harness = Harness()
    harness.starts_pods = False
    harness.add(ray_job(mode=mode, shutdownAfterJobFinishes=False))
    assert (harness.state(), is_steady(harness)) == ("Initializing", False)
    harness.starts_pods = True
    harness.advance(5)
    assert (harness.state(), is_steady(harness)) == ("Running", True)
    harness.finish()
    assert (harness.state(), is_steady(harness)) == ("Complete", True)


@pytest.mark.parametrize("mode", MODES)
def test_a_job_whose_pods_are_leaving_for_a_suspension_is_not(mode):
    harness = Harness()
    harness.add(ray_job(mode=mode, shutdownAfterJobFinishes=True))
    harness.patch(harness.pods("workers")[0], {"metadata": {"finalizers": ["example.com/slow"]}})
    harness.patch(harness.one("RayJob"), {"spec": {"suspend": True}})
    assert (harness.state(), is_steady(harness)) == ("Suspending", False)
