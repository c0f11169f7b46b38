"""Checks a workload's account against its pods' own times, as the API server saw them.

A pod may be out by 2 s, by the time that the operator took to learn that it had gone, and by its time until a ledger
that was stored before the operator learned of its node. Only a pod that went while the operator was being replaced may
be missing, and then only the part of its life that no ledger had."""

from dataclasses import dataclass

from rayop.api import kinds
from rayop.kube.clock import epoch
from rayop.kube.kinds import condition, deleting, dig
from rayop.plugin.requests import pod_requests
from rayop.testing.standins.kubelet import ended, stopped
from support.usage import USAGE, accounts

SECONDS_A_POD = 2


@dataclass
class PodLife:
    name: str
    cpus: float
    placed: float
    ended: float | None = None
    seen_by: object = None
    """The last operator that saw it run."""
    noticed: float | None = None
    """When the operator learned of its end."""
    stored_until: float = 0
    """How much of its life a ledger has."""
    overtaken: float = 0
    """When a ledger was last stored before any operator had seen it run."""
    is_booked: bool = False
    may_be_missing: bool = False


class Audit:
    def __init__(self, driver, workload, is_ours):
        """`is_ours` says whether a pod is the workload's."""
        self._driver, self._workload, self._is_ours = driver, workload["metadata"], is_ours
        self._kind, self._lives, self._ledger, self._operator = workload["kind"], {}, None, None
        driver.server.watchers.append(self._changed)
        decided = driver.op.decided
        driver.op.decided = lambda key, world, plan: (decided(key, world, plan), self._decided(key, plan))

    def _changed(self, obj, gone):
        uid, now = obj["metadata"]["uid"], self._driver.now
        if obj["kind"] == "Pod" and self._is_ours(obj) and (scheduled := condition(obj, "PodScheduled")):
            cpus = float(pod_requests(obj["spec"])["cpu"])
            born = PodLife(obj["metadata"]["name"], cpus, epoch(scheduled["lastTransitionTime"]))
            life = self._lives.setdefault(uid, born)
            if life.ended is None and (gone or ended(obj) or stopped(obj)):
                life.ended = now
        ledger = dig(obj, "metadata.annotations", {}).get(USAGE)
        if uid == self._workload["uid"] and ledger != self._ledger:
            self._ledger = ledger
            self._book()
            for life in self._lives.values():
                life.stored_until = now if life.seen_by is self._operator else life.stored_until
                if life.seen_by is None and life.ended is None:
                    life.overtaken = now

    def _decided(self, key, plan):
        if (key.kind, key.name) != (self._kind, self._workload["name"]):
            return
        store = self._driver.op.store  # each operator has its own
        restarted, self._operator = store is not self._operator, store
        cached = [pod for kind in (kinds.POD, kinds.SUBMITTER_POD) for pod in store.table(kind).objects()]
        running = {pod.uid for pod in cached if pod.placed and not pod.finished}
        for uid, life in self._lives.items():
            if uid in running:
                life.seen_by, life.noticed, life.is_booked = store, None, False
            elif life.ended is not None and not life.is_booked and (restarted or life.noticed is None):
                life.noticed, life.may_be_missing = self._driver.now, life.seen_by is not store
        if not plan.writes and not any(pod.terminating for pod in cached) and (not running or self._goes_on()):
            self._book()  # it has come to rest, so a restart may lose nothing more

    def _goes_on(self):
        job_states = {dig(job, "status.jobDeploymentStatus") for job in self._driver.all("RayJob")}
        return job_states <= {"Initializing", "Running"}

    def _book(self):
        for life in self._lives.values():
            life.is_booked = life.noticed is not None

    def check(self):
        """Once all has come to rest."""
        found = [obj for obj in self._driver.all(self._kind) if obj["metadata"]["uid"] == self._workload["uid"]]
        if not found or deleting(found[0]):
            return
        least = most = 0
        for life in self._lives.values():
            end = self._driver.now if life.ended is None else life.ended
            sure_until = min(max(life.stored_until, life.placed), end) if life.may_be_missing else end
            least += life.cpus * (sure_until - max(life.placed, life.overtaken) - SECONDS_A_POD)
            most += life.cpus * ((life.noticed or end) - life.placed + SECONDS_A_POD)
        read = accounts(self._driver, self._workload["name"], self._workload["namespace"])
        counted = sum(amounts.get("cpu", 0) for account in read for amounts in account.held.values())
        assert least <= counted <= most, f"the account has {counted} CPU seconds, and the pods held {least} to {most}"
