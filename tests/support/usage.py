"""A workload's accounts, as a command would read them from a Harness's cluster."""

from diagnose.offline_snapshot import snapshot_of
from rayop.diagnose.explain.lookup import find, workloads
from rayop.diagnose.subject import Subject
from rayop.diagnose.usage.accounts import meter_of

USAGE = "rayop.io/usage"
GPU = "nvidia.com/gpu"


def accounts(harness, name="", namespace="default"):
    snapshot = snapshot_of(harness)
    obj = find(snapshot, "", namespace, name) if name else workloads(snapshot)[0]
    return meter_of(Subject(snapshot.world(), obj)).read(harness.now)


def gpu_seconds(account):
    return {use: amounts[GPU] for use, amounts in account.held.items() if GPU in amounts}
