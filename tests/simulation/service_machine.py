"""A Hypothesis state machine over one RayService, with promises 1 and 6 as its invariants."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import rayop_kueue
import rayop_volcano
from rayop.kube.kinds import controller, deleting, dig
from rayop.offline import Fault, address
from simulation.serve import BROKEN, image, uid
from simulation.shop import CHORES, NEW, NEWER, OLD, Shop, apps, config, elastic, incremental
from support import kueue

LATE = st.sets(st.sampled_from(["Pod", "RayCluster", "RayService", "Service", "HTTPRoute", "Workload"]), max_size=2)
STRATEGIES = {"NewCluster": {"type": "NewCluster"}, "incremental": incremental(), "Recreate": {"type": "Recreate"}}


class ServiceMachine(RuleBasedStateMachine):
    """Each image is given a Serve config of the same name, so a config that meets the wrong cluster shows."""

    @initialize(strategy=st.sampled_from(list(STRATEGIES)), queued=st.booleans(), head_excluded=st.booleans())
    def create(self, strategy, queued, head_excluded):
        self.strategy, self.build = strategy, OLD
        self.queued = queued and strategy != "incremental"  # only an elastic job's Workload may grow
        self.shop = Shop(
            rayop_volcano,
            rayop_kueue,
            labels={"kueue.x-k8s.io/queue-name": "team"} if self.queued else {},
            upgradeStrategy=STRATEGIES[strategy],
            excludeHeadPodFromServeSvc=head_excluded,
            **self.spec_for(OLD),
        ).opens()
        self.may_drop = strategy == "Recreate"
        """Its owner chose downtime, or something that served was destroyed."""
        self.shop.after_each_step = self.promises_hold

    def spec_for(self, build):
        cluster = elastic(build) if self.strategy == "incremental" else config(build)
        return {"rayClusterConfig": cluster, "serveConfigV2": apps(build)}

    @rule(build=st.sampled_from([OLD, NEW, NEW, NEWER, BROKEN]), seconds=st.integers(0, 25))
    def upgrade(self, build, seconds):
        self.build = build
        self.shop.edit(**self.spec_for(build))
        self.shop.run(seconds)

    @rule(seconds=st.integers(1, 8), stalled=st.sets(st.sampled_from(list(CHORES)), max_size=2), late=LATE)
    def something_lags(self, seconds, stalled, late):
        self.shop.stalled = stalled
        self.shop.run(seconds, late)
        self.shop.stalled = set()

    @rule(fault=st.sampled_from(Fault), at=st.integers(0, 12))
    def a_write_goes_wrong(self, fault, at):
        self.shop.driver.break_write(fault, at)

    @rule()
    def operator_restarts(self):
        self.shop.op.restart()

    @rule(seconds=st.integers(1, 5))
    def dashboards_hang(self, seconds):
        self.shop.serve.reachable = False
        self.shop.run(seconds)
        self.shop.serve.reachable = True

    @rule(valid=st.booleans())
    def edit_the_strategy(self, valid):
        self.shop.edit(upgradeStrategy=STRATEGIES[self.strategy] if valid else {"type": "Sideways"})

    @rule(
        how=st.sampled_from(["suspend", "evict", "head", "cluster"]), pick=st.integers(0, 3), seconds=st.integers(0, 6)
    )
    def an_outage(self, how, pick, seconds):
        shop, self.may_drop = self.shop, True
        if how == "suspend":
            shop.edit(suspend=True)
        elif how == "evict":
            kueue.evict(shop.driver)
        elif victims := shop.pods(role="head") if how == "head" else shop.server.all("RayCluster"):
            shop.server.delete(address(victims[pick % len(victims)]))
        shop.run(seconds)
        shop.edit(suspend=False)

    def promises_hold(self):
        shop = self.shop
        assert self.may_drop or None not in shop.heard, "a request was dropped"
        assert all(sent["applications"][0]["args"]["version"] == build for build, sent in shop.serve.puts), (
            "a config met the wrong image"
        )
        staying = {uid(cluster) for cluster in shop.clusters().values() if not deleting(cluster)}
        for pod in shop.pods():
            if controller(pod)["uid"] in staying:
                assert self.gangs("PodGroup", pod), "a pod has no gang"
                assert not self.queued or any(map(kueue.holds_quota, self.gangs("Workload", pod))), (
                    "a pod runs on no quota"
                )

    def gangs(self, kind, pod):
        return [obj for obj in self.shop.server.all(kind) if controller(obj).get("uid") == controller(pod)["uid"]]

    def teardown(self):
        """When the faults stop and the spec is sound, one cluster is left, which answers, and the writes stop."""
        if not hasattr(self, "may_drop"):
            return
        shop = self.shop
        shop.op.transport.faults.clear()
        self.edit_the_strategy(valid=True)
        self.upgrade(NEW if self.build == BROKEN else self.build, seconds=1)
        shop.settles(self.build, self.build)
        shop.run(35)
        writes = shop.op.transport.writes
        shop.run(12)
        assert shop.op.transport.writes == writes, "it never stops writing"
        assert {image(pod) for pod in shop.pods()} == {self.build} and shop.has("Ready")
        assert len(shop.server.all("PodGroup")) == 1, "quota is held with no pod"
        assert dig(shop.status, "activeServiceStatus.targetCapacity", 100) == 100


def started(strategy="NewCluster"):
    """A machine to step by hand. Its head takes no request, so any gap among the workers shows."""
    machine = ServiceMachine()
    machine.create(strategy, queued=False, head_excluded=True)
    return machine
