"""Multiplies a finished RayJob, with all that it left behind: its Service, its submitter, and any PodGroup.

The copies are written straight into etcd, as a backup is restored. Through the API server each object would take up to
three writes, since it chooses the UIDs and takes no status with a creation."""

import base64
import itertools
import uuid
from collections.abc import Iterable, Iterator

import orjson
from tests.support import Obj, dig

from rayop.api import names
from rayop.api.leases import SHARED_LEASE
from rayop.local.plane import Plane
from rayop.reconcile.signer import Signer
from rayop.workload.record import stored_record
from rayop.workload.signing import signed_by
from rayop.workload.usage import ledger

from .trial import Trial

ETCD_FOLDERS = {
    "RayJob": "ray.io/rayjobs",
    "PodGroup": "scheduling.volcano.sh/podgroups",
    "Service": "services/specs",
    "Job": "jobs",
    "Pod": "pods",
}
"""Where the API server stores each kind."""
MAX_PUTS_PER_TRANSACTION = 64


def remains(t: Trial, job: str) -> list[Obj]:
    """The RayJob and what it owns, directly or not, as the API server has them."""
    found = [t.ns.read("RayJob", job)]
    for kind in ("PodGroup", "Service", "Job", "Pod"):
        owners = {obj["metadata"]["uid"] for obj in found}
        owned = [obj for obj in t.ns.list(kind) if dig(obj, "metadata.ownerReferences.0.uid") in owners]
        found += [t.ns.read(kind, obj["metadata"]["name"]) for obj in owned]
    return found


def operators_signer(t: Trial) -> Signer | None:
    """None for an operator that keeps no key."""
    path = "jsonpath={.data.key}"
    key = t.cluster.kubectl("get", "secret", f"{SHARED_LEASE}-key", "-n", "default", "--ignore-not-found", "-o", path)
    return Signer(base64.b64decode(key)) if key else None


def copy_of(objects: list[Obj], name: str, signer: Signer | None = None) -> list[Obj]:
    """With new UIDs, and `name` wherever the RayJob's name stood. That must be a word that means nothing else."""
    text = orjson.dumps(objects).decode().replace(objects[0]["metadata"]["name"], name)
    for obj in objects:
        text = text.replace(obj["metadata"]["uid"], str(uuid.uuid4()))
    copies: list[Obj] = orjson.loads(text)
    for obj in copies:
        del obj["metadata"]["resourceVersion"]
    if signer:
        _sign_again(copies[0], signer)
    return copies


def _sign_again(job: Obj, signer: Signer) -> None:
    """The signatures cover the job's UID, so the operator would take a plain copy for a forgery, and repair it."""
    annotations = job["metadata"]["annotations"]
    if record := stored_record(job, job["metadata"]["uid"]):
        annotations[names.RECORD] = signed_by(signer, job, record).dump()
    if accounts := ledger.stored_ledger(job, signer=None):
        annotations[names.USAGE] = ledger.annotation(signer, accounts)


def restore(t: Trial, objects: Iterable[Obj]) -> None:
    """The API server is stopped meanwhile. The controller manager stays stopped: it would only compete for the CPU."""
    url = f"{t.cluster.sandbox.call(_stop_all_but_etcd)}/v3/kv/txn"
    puts = _puts(objects)
    while batch := list(itertools.islice(puts, MAX_PUTS_PER_TRANSACTION)):
        status, text = t.cluster.fetch(url, "POST", seconds=60, data=orjson.dumps({"success": batch}))
        if status != 200:
            raise RuntimeError(f"etcd answers {status}: {text}")
    t.cluster.sandbox.call(Plane.start_apiserver)


def _puts(objects: Iterable[Obj]) -> Iterator[Obj]:
    for obj in objects:
        key = f"/registry/{ETCD_FOLDERS[obj['kind']]}/{obj['metadata']['namespace']}/{obj['metadata']['name']}"
        yield {"requestPut": {"key": _base64(key.encode()), "value": _base64(orjson.dumps(obj))}}


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _stop_all_but_etcd(plane: Plane) -> str:
    plane.processes["controllers"].kill()
    plane.stop_apiserver()
    return plane.etcd_url
