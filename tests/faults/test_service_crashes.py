"""The operator is killed after each write of a service's life in turn: its start, an upgrade, and its deletion."""

import pytest

from faults.life import POD_GROUP, VOLCANO, version
from faults.test_crashes import counts, cut_off
from support import cluster_spec, dig, group, ray_service, serve_config, template, until
from support.reading import condition, moment, uids

pytestmark = [pytest.mark.slow, pytest.mark.plane(operator=False)]


class Life:
    def __init__(self, ns):
        self.ns, self.first, self.deleted = ns, None, False
        self.obj = ns.create(ray_service(groups=[group(replicas=1)], rayClusterDeletionDelaySeconds=0))

    def advance(self):
        """True once it is all over."""
        ns, service = self.ns, self.ns.get("RayService", "s")
        active = dig(service, "status.activeServiceStatus.rayClusterName")
        clusters = [cluster["metadata"]["name"] for cluster in ns.all("RayCluster")]
        if self.first is None and active and condition(service, "Ready"):
            self.first = active
            larger = cluster_spec([group(replicas=1, template=template(cpu="2"))])
            ns.edit("RayService", "s", rayClusterConfig=larger, serveConfigV2=serve_config("two"))
        elif not self.deleted and self.first and active != self.first and clusters == [active]:
            assert ns.ray.heads[active].serve.config["applications"][0]["args"] == {"version": "two"}
            ns.delete("RayService", "s")
            self.deleted = True
        return self.deleted and not (clusters or ns.pods() or ns.all(POD_GROUP))

    def while_it_lived(self, kind, name=None):
        """Every version from before the service's deletion.

        Watches of different kinds keep no order. So the operator may see the garbage collector take a child before it
        sees that the owner is gone, and make one more, which the collector takes too."""
        end = until("its deletion is seen", lambda: moment(self.ns, "RayService", "DELETED", [self.obj]))[0]
        return [obj for _, obj in self.ns.history(kind, name) if version(obj) < end]

    def made(self, kind):
        return uids(self.while_it_lived(kind))

    def check(self):
        """Two clusters, one address, one switch, and Ready from the first time on."""
        ns = self.ns
        assert (len(self.made("RayCluster")), len(self.made("Pod"))) == (2, 4), ns.name
        fronts = self.while_it_lived("Service", "s-serve-svc")
        assert len({service["spec"]["clusterIP"] for service in fronts}) == 1, ns.name
        selected = [service["spec"]["selector"]["ray.io/cluster"] == self.first for service in fronts]
        assert selected == sorted(selected, reverse=True) and selected[0] and not selected[-1], ns.name
        ready = [bool(condition(service, "Ready")) for _, service in ns.history("RayService")]
        assert ready == sorted(ready), ns.name


def test_a_crash_after_any_write_of_a_service_loses_and_repeats_nothing(cluster, proxy, spaces):
    """Service N is cut off after its Nth write. When all are, one SIGKILL stands for them all."""
    operator = cluster.operator(VOLCANO, proxy=proxy)
    whole = Life(spaces())
    until("an undisturbed life is over", whole.advance, 120)
    namespaces = [spaces() for _ in proxy.writes(namespace=whole.ns.name, when=counts)]
    cuts = [cut_off(proxy, ns, count) for count, ns in enumerate(namespaces, 1)]
    lives = [Life(ns) for ns in namespaces]

    def all_cut_off_or_over():
        return not [life for life, cut in zip(lives, cuts, strict=True) if not (life.advance() or cut.hits)]

    until("each is cut off or over", all_cut_off_or_over, 180, every=0.1)
    assert sum(bool(cut.hits) for cut in cuts) >= 20

    operator.kill()
    until("it is dead", lambda: operator.exit_code)
    proxy.clear()
    operator.start()

    until("all are over", lambda: not [life for life in lives if not life.advance()], 180, every=0.1)
    for life in (whole, *lives):
        life.check()
