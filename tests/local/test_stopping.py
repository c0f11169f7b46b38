"""However `rayop local` ends, nothing of the cluster is left."""

import os
import signal

import pytest

from local.driver import alive, container, descendants, pod, until, up

pytestmark = pytest.mark.ray


def start_a_process_that_hides(cluster):
    """Returns every process of the cluster, once one has left its process group and ignores polite signals."""
    cluster.apply(pod("hider", container("main", "trap '' INT TERM HUP; setsid sleep 86399 & wait")))
    until("the process", lambda: "sleep 86399 " in descendants(cluster.process.pid).values())
    family = descendants(cluster.process.pid)
    assert any("kube-apiserver" in command for command in family.values())
    return family


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)], ids=["Ctrl-C", "SIGKILL"])
def test_no_process_and_no_folder_is_left_after(number, code):
    with up() as cluster:
        family = start_a_process_that_hides(cluster)
        os.killpg(cluster.process.pid, number)
        assert cluster.process.wait(60) == code
        until("every process to end", lambda: not any(map(alive, family)), 60)
        assert not cluster.folder.exists()


@pytest.mark.slow
def test_the_end_of_a_program_of_the_cluster_is_reported_and_ends_the_rest():
    with up() as cluster:
        family = start_a_process_that_hides(cluster)
        (scheduler,) = (pid for pid, command in family.items() if "/kube-scheduler " in command)
        os.kill(scheduler, signal.SIGKILL)
        assert cluster.process.wait(60) != 0
        assert "scheduler ended with code -9" in cluster.process.stdout.read()
        assert not any(map(alive, family))
