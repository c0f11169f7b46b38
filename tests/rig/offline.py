"""The operator's decisions with no control plane: for tests of what a manifest turns into."""

from typing import Any

from rayop.config.settings import Config
from rayop.kube.kinds import Key
from rayop.offline import OfflineCluster, merge
from rayop.reconcile.plan import Plan
from rayop.scheduling.registry import Plugins

from .api import Obj, dig


class Offline(OfflineCluster):
    """One manifest in namespace `ns`, decided until nothing is left to write. `config` has the file's keys."""

    def __init__(self, manifest: Obj, **config: Any) -> None:
        super().__init__(Config.model_validate(config), Plugins())
        self.key = Key(manifest["kind"], "ns", manifest["metadata"]["name"])
        self.put(merge(manifest, {"metadata": {"namespace": "ns"}}) | {"spec": manifest["spec"]})
        self.plan: Plan = self.settle(self.key)

    @property
    def obj(self) -> Obj:
        return self.named(self.key.kind, self.key.name)

    def named(self, kind: str, name: str) -> Obj:
        return next(obj for obj in self.all(kind) if obj["metadata"]["name"] == name)

    def pods(self, role: str) -> list[Obj]:
        """Those that are not being deleted."""
        staying = (pod for pod in self.all("Pod") if not dig(pod, "metadata.deletionTimestamp"))
        return [pod for pod in staying if pod["metadata"]["labels"]["ray.io/node-type"] == role]

    def pod(self, role: str) -> Obj:
        return self.pods(role)[0]

    def ray(self, role: str) -> Obj:
        """The Ray container."""
        container: Obj = self.pod(role)["spec"]["containers"][0]
        return container

    def change(self, obj: Obj, changes: Obj) -> None:
        self.put(merge(obj, changes))
        self.wait(0)

    def edit(self, **spec: Any) -> None:
        self.change(self.obj, {"spec": spec})

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.plan = self.settle(self.key)

    def reap(self) -> None:
        """The pods that are being deleted are gone."""
        for pod in self.all("Pod"):
            if dig(pod, "metadata.deletionTimestamp"):
                self.remove(pod)
        self.wait(0)


def env(container: Obj) -> Obj:
    """Each variable's value or source. The last of a name counts, as it does for the kubelet."""
    return {entry["name"]: entry.get("valueFrom") or entry.get("value", "") for entry in container.get("env", ())}


def ray_template(**container: Any) -> Obj:
    return {"spec": {"containers": [{"name": "ray", "image": "ray", **container}]}}
