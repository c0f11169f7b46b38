"""Orders of events that are too narrow for the random search, spelt out."""

from rayop.testing.standins import set_pod
from simulation.machine import started


def test_rays_answer_from_before_the_submitter_existed_does_not_fail_a_job_that_has_since_run():
    machine = started(head_start=0)
    while not machine.server.all("Job"):
        machine.all_goes_well(1, stalled="run_jobs")  # the last round asks Ray, which does not know the job yet
    for chore in ("run_jobs", "start_pods", "run_submitters"):
        machine.chore(chore)
    machine.the_job_ends("SUCCEEDED")
    machine.chore("run_submitters")
    for pod in machine.server.all("Pod"):  # as a submitter with a command of its own, it leaves no verdict
        if pod["status"]["phase"] == "Succeeded":
            set_pod(machine.server, pod, "Succeeded")

    machine.operator_passes(late=(), passes=3)  # the dashboard is slow, so there is no new answer
    machine.all_goes_well(3)

    assert (machine.top["status"]["jobDeploymentStatus"], machine.top["status"]["failed"]) == ("Complete", 0)


def test_the_gang_shrinks_when_someone_deletes_a_running_jobs_submitter():
    machine = started()
    machine.someone_deletes("Job")
    machine.teardown()


def test_a_head_that_was_deleted_by_force_counts_once_though_the_watch_is_late_with_its_end():
    machine = started(mode="HTTPMode")
    machine.time_passes(200)
    machine.a_pod_dies(pick=0, how="vanishes")
    machine.all_goes_well(1)
    machine.operator_passes(late={"Pod"}, passes=3)
    machine.teardown()


def test_a_ledger_that_is_stored_before_the_news_of_a_pods_node_misses_only_the_time_until_then():
    machine = started(head_start=0)
    machine.all_goes_well(5, late={"Pod"})
    machine.suspend_or_resume(True)
    machine.all_goes_well(3, late={"Pod"})
    machine.teardown()
