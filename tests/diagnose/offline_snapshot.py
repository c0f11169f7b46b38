"""What the commands would read from a Harness's cluster."""

from rayop.config.settings import Config
from rayop.diagnose.explain.lookup import find
from rayop.diagnose.explain.nodes import NODE
from rayop.diagnose.explain.tree import explain
from rayop.diagnose.snapshot import ALWAYS_LISTED, Snapshot
from rayop.diagnose.top.queues import describe_queues
from rayop.diagnose.top.report import build_report, ordered_rows


def snapshot_of(harness):
    snapshot = Snapshot(Config(), harness.plugins, now=harness.now)
    for kind in {*ALWAYS_LISTED, NODE, *(kind for plugin in harness.plugins for kind in plugin.kinds)}:
        for obj in harness.all(kind):
            snapshot.store.put(kind, obj)
    return snapshot


def explained(harness, name="job"):
    snapshot = snapshot_of(harness)
    return explain(snapshot, find(snapshot, "", "default", name))


def top(harness):
    snapshot = snapshot_of(harness)
    described = describe_queues(snapshot)
    return build_report(snapshot, described, ordered_rows(snapshot, described))
