"""Whatever the CRDs accept goes through a whole life: nothing raises, it settles, and it touches only its own."""

import copy
import importlib
import os

import orjson
import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

from fuzz import objects
from fuzz.objects import NAMESPACE, UID
from rayop.api import names
from rayop.cache.tables import LAST_APPLIED
from rayop.kinds.job.ray.polls import JOB_POLL
from rayop.kube.kinds import Key, dig
from rayop.offline import address, merge
from support import ray_cluster, ray_job, template
from support.driver import Driver

SETUPS = [
    {},
    {"batchScheduler": "volcano"},
    {"batchScheduler": "yunikorn"},
    {"batchScheduler": "scheduler-plugins"},
    {"batchScheduler": "kai"},
    {"batchScheduler": "volcano", "admission": "kueue"},
    {"admission": "kueue", "plugins": {"kueue": {"defaultQueue": "q"}}},
]


def plugins_of(config):
    wanted = (config[key] for key in ("batchScheduler", "admission") if key in config)
    return [importlib.import_module(f"rayop_{name.replace('-', '_')}") for name in wanted]


def strangers():
    """Under the names and labels that a spec could point at, here and in another namespace."""
    for namespace in (NAMESPACE, "other"):
        labels = {names.CLUSTER: "w", names.NODE_TYPE: "worker", names.GROUP: "workers"}
        running = {**template(), "status": {"phase": "Running"}}
        meta = {"name": "stranger", "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {**meta, "labels": labels}, **running}
        yield {"apiVersion": "v1", "kind": "Service", "metadata": {**meta, "labels": labels}, "spec": {}}
        yield {**ray_cluster(), "metadata": meta}


class Watched(Driver):
    """Checks every read and write."""

    _delays = False

    def __init__(self, setup, obj):
        super().__init__(*plugins_of(SETUPS[setup]), config=SETUPS[setup])
        self.objects, self.put = self.server.objects, self.server.put
        self.strangers = [copy.deepcopy(self.put(each)) for each in strangers()]
        self.at, self.key, self.mine = address(obj), Key(obj["kind"], NAMESPACE, obj["metadata"]["name"]), {UID}
        self.put(obj)
        self.server.watchers.append(self.note_owner)
        self._decided, self.op.decided = self.op.decided, self.check_pass

    def note_owner(self, obj, gone):
        if any(owner["uid"] in self.mine for owner in dig(obj, "metadata.ownerReferences", ())):
            self.mine.add(obj["metadata"]["uid"])

    def check_pass(self, key, world, plan):
        self._decided(key, world, plan)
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

    def step(self, verdict="RUNNING"):
        self.advance(61)
        self.op.settle(self.key, passes=40)
        assert not [message for message in self.events() if " failed: " in message and "plugin " in message]
        assert all(event.about.namespace == NAMESPACE for event in self.op.events)
        for session in self.ray.sessions.values() if verdict != "RUNNING" else ():
            for job_id in session.jobs:
                session.finish(job_id, verdict)
        self.op.polls.send()
        for chore in self.chores.values():
            chore()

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
    for turn in range(9):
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
