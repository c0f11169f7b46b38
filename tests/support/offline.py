"""A Harness around one manifest, for tests of what that manifest turns into."""

from typing import Any

from rayop.kube.kinds import Key, deleting
from rayop.offline import merge
from rayop.reconcile.plan import Plan
from rayop.testing import Harness
from rayop.testing.standins import remove_pods
from rayop.testing.standins.kubelet import env

from .plane.api import Obj

__all__ = ["Offline", "env", "ray_template"]


class Offline(Harness):
    """In namespace `ns`, with no plugin. Pods start and go only when the test says. `config` has the file's keys."""

    def __init__(self, manifest: Obj, **config: Any) -> None:
        super().__init__(config=config)
        self.starts_pods = self.removes_pods = False
        self._key = Key(manifest["kind"], "ns", manifest["metadata"]["name"])
        self.add(manifest | {"metadata": merge(manifest["metadata"], {"namespace": "ns"})})

    @property
    def obj(self) -> Obj:
        return self.one(self._key.kind, self._key.name)

    @property
    def plan(self) -> Plan:
        return self._cluster.plans[self._key]

    def nodes(self, role: str) -> list[Obj]:
        """The `head` or `worker` pods that are not being deleted."""
        staying = (pod for pod in self.pods() if not deleting(pod))
        return [pod for pod in staying if pod["metadata"]["labels"].get("ray.io/node-type") == role]

    def pod(self, role: str) -> Obj:
        return self.nodes(role)[0]

    def ray(self, role: str) -> Obj:
        """The Ray container."""
        container: Obj = self.pod(role)["spec"]["containers"][0]
        return container

    def reasons(self) -> list[str]:
        """Of the events so far."""
        return [event.reason for event in self._cluster.events]

    def edit(self, **spec: Any) -> None:
        self.patch(self.obj, {"spec": spec})

    def reap(self) -> None:
        """The pods that are being deleted are gone."""
        remove_pods(self._server)
        self.settle()


def ray_template(**container: Any) -> Obj:
    return {"spec": {"containers": [{"name": "ray", "image": "ray", **container}]}}
