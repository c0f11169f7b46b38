"""A bad plugin holds only its own workloads. Each comes from a distribution on the operator's PYTHONPATH."""

import shutil
from pathlib import Path

import pytest

from faults.life import says, serving, small_job, unharmed
from support import group, until

pytestmark = pytest.mark.plane(operator=False)
FAULTS = {
    "raises": "out of cheese",
    "exits": "goodbye",
    "garbles": "no file caf",
    "nonsense": "int, not a Decision",
    "unwritable": "not JSON serializable",
    "undeclared": "did not declare",
    "abroad": "namespace default",
    "mutates": "read-only",
    "edits": "must be text",
}
BAD = {"misbehave": "yes"}


@pytest.fixture
def start(cluster, tmp_path):
    def start(*names, flags=(), env=None):
        shutil.copy(Path(__file__).with_name("unruly.py"), tmp_path)
        (tmp_path / "unimportable.py").write_text("import a_missing_library")
        (info := tmp_path / "unruly-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: unruly\nVersion: 1\n")
        points = [f"{n} = {n if n == 'unimportable' else f'unruly:{n}'}" for n in ("sound", "gate", *names)]
        (info / "entry_points.txt").write_text("\n".join(["[rayop]", *points]))
        flags = ["--batch-scheduler=sound", f"--also-enabled={','.join(names)}", *flags]
        return cluster.operator(*flags, env={"PYTHONPATH": str(tmp_path), **(env or {})}, admin=True)

    return start


def under(plugin, **labels):
    return {"ray.io/scheduler-name": plugin, **labels}


def gangs(ns):
    return [found["metadata"]["name"] for found in ns.all("ConfigMap") if "gang" in found["metadata"].get("labels", {})]


def wind_up(ns, names):
    """Suspend the jobs of these names, then delete them."""
    for name in names:
        ns.edit("RayJob", name, suspend=True)
    for name in names:
        ns.reaches("Suspended", name)
        assert not ns.pods(of=name)
        until(f"the gang of {name} is gone", lambda name=name: name not in gangs(ns))
        ns.delete("RayJob", name)
    until("they are gone", lambda: not any(ns.get("RayJob", name) for name in names))


def test_a_failing_plugin_is_named_makes_no_pod_and_holds_no_other_workload(start, ns):
    faults = {**FAULTS, "unimportable": "a_missing_library"}
    operator = start(*faults)
    ns.create_all(small_job(name, labels=under(name, **BAD)) for name in faults)
    ns.ray_cluster(labels=under("raises", **BAD))
    ns.create_all([small_job(), small_job("spared", labels=under("raises"))])

    for name, words in faults.items():
        says(ns, f"plugin {name}", words, name=name, seconds=30)
    says(ns, "plugin raises", "out of cheese", name="c", kind="RayCluster")
    ns.reaches("Complete")
    ns.reaches("Complete", "spared")
    assert len(ns.pods(ever=True)) == 4
    assert not ns.ever("Secret")
    assert "abroad" not in str(ns.cluster.request("GET", "/api/v1/namespaces/default/configmaps"))
    wind_up(ns, faults)
    unharmed(operator)


def test_suspension_and_deletion_finish_when_a_plugin_fails_under_a_running_job(start, ns):
    names = ["raises", "nonsense", "undeclared", "abroad"]
    operator = start(*names)
    ns.create_all(small_job(name, "serve", labels=under(name)) for name in names)
    for name in names:
        ns.in_ray(name)
        ns.patch("RayJob", name, {"metadata": {"labels": BAD}})
    for name in names:
        says(ns, f"plugin {name}", FAULTS[name], name=name)
    assert (sorted(gangs(ns)), len(ns.running())) == (sorted(names), 2 * len(names))

    ns.delete("RayJob", names[0])
    wind_up(ns, names[1:])
    until("nothing is left", lambda: not (ns.all("RayJob") or ns.pods() or gangs(ns)))
    unharmed(operator)


def test_a_plugin_that_never_returns_is_set_aside_and_named(start, ns):
    stuck = ["spins", "waits", "swallows"]
    operator = start(*stuck, "blocks", "aborts", env={"RAYOP_HOOK_DEADLINE_SECONDS": "0.5"})
    ns.create_all(small_job(name, labels=under(name, **BAD)) for name in [*stuck, "blocks", "aborts"])
    ns.create(small_job())
    for name in stuck:
        says(ns, f"plugin {name}", "set aside", "on_submission", name=name, seconds=30)
    says(ns, "no way", name="aborts", seconds=30)
    ns.reaches("Complete")
    assert len(ns.pods(ever=True)) == 2
    wind_up(ns, [*stuck, "blocks", "aborts"])
    unharmed(operator)


def test_a_workload_whose_plugin_was_uninstalled_can_be_deleted_and_its_gang_goes(start, cluster, ns):
    operator = start(flags=["--admission=gate"])
    serving(ns)
    ns.ray_cluster(groups=[group(replicas=1)])
    ns.ready(pods=2)
    assert len(gangs(ns)) == 4
    assert ns.get("RayCluster", "c")["metadata"]["finalizers"]
    operator.kill()

    operator = cluster.operator()
    says(ns, "not installed")
    assert len(ns.running()) == 4
    ns.delete("RayJob", "j")
    ns.delete("RayCluster", "c")

    until("nothing is left", lambda: not (ns.all("RayJob") or ns.all("RayCluster") or ns.pods() or gangs(ns)))
    unharmed(operator)
