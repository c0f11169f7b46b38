"""Each plugin's local.yaml brings its real scheduler up far enough to enforce gangs and quota on hand-made pods."""

import json

import pytest

from rayop.errors import UserError
from rayop.local import schedulers
from support import dig, never, template, until
from support.queues import kueue_queue

KUEUE = "kueue.x-k8s.io"


def pod(name, scheduler, **metadata):
    return {"kind": "Pod", "metadata": {"name": name, **metadata}, **template(schedulerName=scheduler)}


def placed(ns):
    return [found["metadata"]["name"] for found in ns.all("Pod") if found["spec"].get("nodeName")]


def is_placed_only_whole(ns, pods):
    ns.node(cpu="2")
    ns.create_all(pods)
    never("part of the gang is placed", lambda: placed(ns), seconds=6)
    ns.node(cpu="2")
    until("all of it is placed", lambda: len(placed(ns)) == len(pods))


def test_an_unknown_key_or_variant_is_named(tmp_path):
    path = tmp_path / "local.yaml"
    path.write_text("programmes: []")
    with pytest.raises(UserError, match="programmes"):
        schedulers.load(path)
    path.write_text("variants: {plain: {}}")
    with pytest.raises(UserError, match="no variant 'fancy'; it has plain"):
        schedulers.load(path, "fancy")


@pytest.mark.plane(operator=False)
def test_a_free_port_is_given_once_and_the_kernel_gives_it_to_no_other_socket(cluster):
    names = [f"${{port_{number}}}" for number in range(500)]
    setup = schedulers.Setup(programs=[{"name": "true"}], files={"ports.json": names, "again.json": names})
    cluster.sandbox.call(schedulers.start, setup)
    ports, again = (json.loads((cluster.folder / "true" / name).read_text()) for name in setup.files)
    assert ports == again
    assert len(set(ports)) == len(names)
    assert max(ports) < 32768  # where Linux's ip_local_port_range begins in a new network


@pytest.mark.slow
@pytest.mark.plane(real=["volcano"], operator=False)
def test_volcano_places_a_gang_whole(ns):
    ns.create({"kind": "PodGroup.scheduling.volcano.sh", "metadata": {"name": "g"}, "spec": {"minMember": 3}})
    member = {"scheduling.k8s.io/group-name": "g"}
    is_placed_only_whole(ns, [pod(f"p{n}", "volcano", annotations=member) for n in range(3)])


@pytest.mark.slow
@pytest.mark.plane(real=["scheduler-plugins"], operator=False)
def test_coscheduling_places_a_gang_whole(ns):
    ns.create({"kind": "PodGroup.scheduling.x-k8s.io", "metadata": {"name": "g"}, "spec": {"minMember": 3}})
    member = {"scheduling.x-k8s.io/pod-group": "g"}
    is_placed_only_whole(ns, [pod(f"p{n}", "scheduler-plugins-scheduler", labels=member) for n in range(3)])


@pytest.mark.slow
@pytest.mark.plane(real=["kai"], operator=False)
def test_kai_places_a_gang_whole(ns):
    spec = {"minMember": 3, "queue": "default-queue", "priorityClassName": "train"}
    ns.create({"kind": "PodGroup.scheduling.run.ai", "metadata": {"name": "g"}, "spec": spec})
    member = {"pod-group-name": "g", "kai.scheduler/skip-podgrouper": "true"}
    is_placed_only_whole(ns, [pod(f"p{n}", "kai-scheduler", annotations=member) for n in range(3)])


@pytest.mark.slow
@pytest.mark.plane(real=["yunikorn"], operator=False, private=True)
def test_yunikorns_small_queue_holds_four_cpus_until_a_user_replaces_it(ns):
    ns.node()
    labels = {"yunikorn.apache.org/app-id": "a", "yunikorn.apache.org/queue": "root.small"}
    ns.create_all(pod(f"p{n}", "yunikorn", labels=labels) for n in range(5))
    until("four are placed", lambda: len(placed(ns)) == 4)
    never("the fifth is placed", lambda: len(placed(ns)) > 4)

    root = {"name": "root", "submitacl": "*", "queues": [{"name": "small", "resources": {"max": {"vcore": "5"}}}]}
    queues = json.dumps({"partitions": [{"name": "default", "queues": [root]}]})
    ns.cluster.kubectl("create", "configmap", "yunikorn-configs", f"--from-literal=queues.yaml={queues}")

    until("the fifth is placed", lambda: len(placed(ns)) == 5)


@pytest.mark.slow
@pytest.mark.plane(real=["kueue:built-in"], operator=False)
def test_kueue_resumes_only_the_ray_job_that_fits(ns):
    ns.labels = kueue_queue(ns)
    assert ns.job("first")["spec"]["suspend"]
    until("it is resumed", lambda: (job := ns.get("RayJob", "first")) and not job["spec"].get("suspend"))
    assert ns.job("second")["spec"]["suspend"]
    until("Kueue says why the second waits", lambda: "insufficient unused quota" in str(ns.all(f"Workload.{KUEUE}")))


@pytest.mark.slow
@pytest.mark.plane(real=["kueue:external"], operator=False)
def test_kueue_leaves_an_external_ray_job_alone_and_admits_a_workload_made_for_it(ns):
    assert not ns.job(labels=kueue_queue(ns))["spec"].get("suspend")
    spec = {"queueName": "q", "podSets": [{"name": "head", "template": template()}]}
    ns.create({"kind": f"Workload.{KUEUE}", "metadata": {"name": "w"}, "spec": spec})
    until("it is admitted", lambda: dig(ns.get(f"Workload.{KUEUE}", "w"), "status.admission"))
    unqueued = {"kind": "Job", "metadata": {"name": "x"}, "spec": {"template": template(restartPolicy="Never")}}
    assert ns.create(unqueued)["spec"]["suspend"]
