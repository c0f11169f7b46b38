"""Whatever the CRDs accept goes through a whole life: nothing raises, it settles, and it touches only its own."""

import copy
import functools
import os

import orjson
import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

from fuzz import objects
from fuzz.objects import NAMESPACE, UID
from rayop.api import names
from rayop.cache.tables import LAST_APPLIED
from rayop.config.settings import Config
from rayop.kinds.job.ray.polls import JOB_POLL
from rayop.kube.kinds import Key, dig
from rayop.offline import OfflineCluster, address, merge
from rayop.plugin.registry import activate
from rayop.testing import standins
from support import ray_cluster, ray_job, template

SETUPS = [
    {},
    {"batchScheduler": "volcano"},
    {"batchScheduler": "yunikorn"},
    {"batchScheduler": "scheduler-plugins"},
    {"batchScheduler": "kai"},
    {"batchScheduler": "volcano", "admission": "kueue"},
    {"admission": "kueue", "plugins": {"kueue": {"defaultQueue": "q"}}},
]
RUNNING = {"phase": "Running", "podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
ADMITTED = {"admission": {"clusterQueue": "q"}, "conditions": [{"type": "Admitted", "status": "True"}]}


@functools.cache
def configured(number):
    config = Config.model_validate(SETUPS[number])
    return config, activate(config)


def strangers():
    """Under the names and labels that a spec could point at, here and in another namespace."""
    for namespace in (NAMESPACE, "other"):
        labels = {names.CLUSTER: "w", names.NODE_TYPE: "worker", names.GROUP: "workers"}
        meta = {"name": "stranger", "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {**meta, "labels": labels}, **template()}
        yield {"apiVersion": "v1", "kind": "Service", "metadata": {**meta, "labels": labels}, "spec": {}}
        yield {**ray_cluster(), "metadata": meta}


class Watched(OfflineCluster):
    """Checks every read and write, and plays the kubelet, the garbage collector, Kueue and Ray."""

    def __init__(self, setup, obj):
        super().__init__(*configured(setup))
        self.objects, self.put = self.server.objects, self.server.put
        self.strangers = [copy.deepcopy(self.put(each)) for each in strangers()]
        self.at, self.key, self.mine = address(obj), Key(obj["kind"], NAMESPACE, obj["metadata"]["name"]), {UID}
        self.put(obj)
        self.server.watchers.append(self.note_owner)
        self.dashboards, self.verdict = self.ray, "RUNNING"

    def note_owner(self, obj, gone):
        if any(owner["uid"] in self.mine for owner in dig(obj, "metadata.ownerReferences", ())):
            self.mine.add(obj["metadata"]["uid"])

    def decided(self, key, world, plan):
        super().decided(key, world, plan)
        for _, how, *where in world.read.topics:
            assert how not in ("name", "field", "in", "label", "pods") or where[0] in (NAMESPACE, "")
        for write in plan.writes:
            orjson.dumps(write.body)
            assert write.owner.namespace == dig(write.body, "metadata.namespace", NAMESPACE) == NAMESPACE
            at = (write.kind.api_version, write.kind.name, NAMESPACE, write.name)
            assert write.verb == "create" or self.objects[at]["metadata"]["uid"] in self.mine, write
        if request := plan.polls.get(JOB_POLL):
            assert request.dashboard.namespace == NAMESPACE
            orjson.dumps(request.body)

    def ray(self, dashboard, method, path, body):
        """It knows no job before the preflight, and every job after it."""
        if self.plans[self.key].polls[JOB_POLL].action == "preflight":
            return 404, b""
        return 200, orjson.dumps({"status": self.verdict})

    def step(self, verdict="RUNNING"):
        self.runtime.advance(61)
        self.settle(self.key, passes=40)
        assert not [n.message for n in self.events if " failed: " in n.message and "plugin " in n.message]
        assert all(event.about.namespace == NAMESPACE for event in self.events)
        self.verdict = verdict
        self.polls.send()
        standins.collect_garbage(self.server)
        standins.remove_pods(self.server)
        for obj in list(self.objects.values()):
            if obj["metadata"]["uid"] in self.mine and "status" not in obj and obj["kind"] in ("Pod", "Workload"):
                self.put({**obj, "status": RUNNING if obj["kind"] == "Pod" else ADMITTED})

    def edit(self, change):
        if obj := self.objects.get(self.at):
            self.put(change(obj))


def live(rng, kind, say=note):
    setup, obj = rng.randrange(len(SETUPS)), objects.workload(rng, kind)
    say(f"{SETUPS[setup]} {obj}")
    world, edit_at = Watched(setup, obj), rng.randrange(8)
    for turn in range(8):
        if turn == edit_at:
            world.edit(lambda obj: objects.edited(rng, objects.edited(rng, obj)))
            say(f"at turn {turn}: {world.objects.get(world.at)}")
            for child in [each for each in world.objects.values() if names.APPLIED in str(each["metadata"])]:
                garbage = rng.choice(["", "x ", 'x {"metadata": 1, "spec": {"labels": []}}', "x " + "[" * 2000, "x 1"])
                world.put(merge(child, {"metadata": {"annotations": {names.APPLIED: garbage}}}))
        world.step("RUNNING" if turn < 6 else rng.choice(["SUCCEEDED", "FAILED"]))
    world.edit(lambda obj: merge(obj, {"metadata": {"deletionTimestamp": "2027-01-15T08:08:00Z"}}))
    for _ in range(8):
        world.step("STOPPED")
    assert world.at not in world.objects, "it cannot be deleted"
    assert [world.objects.get(address(each)) for each in world.strangers] == world.strangers


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayCronJob"])
@seed(1)
@settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 80)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(rng=st.randoms(use_true_random=True))
def test_any_object_settles_and_touches_only_its_own(kind, rng):
    live(rng, kind)


@pytest.mark.parametrize("setup", range(len(SETUPS)))
def test_the_fuzzer_takes_a_sound_job_to_its_end(setup):
    job = ray_job("w", mode="HTTPMode")
    job["metadata"].update(namespace=NAMESPACE, uid=UID)
    world = Watched(setup, job)
    for turn in range(8):
        world.step("RUNNING" if turn < 6 else "SUCCEEDED")
    assert world.objects[world.at]["status"]["jobDeploymentStatus"] == "Complete"


@pytest.mark.parametrize("key", [names.APPLIED, LAST_APPLIED])
def test_an_annotation_pasted_from_another_object_does_not_keep_it_writing(key):
    cluster = ray_cluster("w", annotations={key: "x"}, headServiceAnnotations={key: "x"}, head={"enableIngress": True})
    cluster["metadata"].update(namespace=NAMESPACE, uid=UID)
    world = Watched(SETUPS.index({"batchScheduler": "volcano"}), cluster)
    world.step()
    world.step()
    assert world.objects[world.at]["status"]["state"] == "ready"
