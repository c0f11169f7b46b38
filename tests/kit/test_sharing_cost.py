"""What a share costs in a long line, in lines of Python run. Run this file with a length to print the figures."""

import sys
from types import SimpleNamespace

from lifecycle.test_cost import lines_run
from rayop import Decision, Declaration, Verdict, hookimpl
from rayop.config.settings import Config
from rayop.offline import OfflineCluster
from rayop.plugin.plugin import Plugin
from rayop.plugin.registry import Plugins
from rayop.testing import ray_job


class Line:
    """Large jobs wait, and a small one may pass them. Only a workload that was requeued gets a pass."""

    def __init__(self, waiting, large_fits):
        def on_submission(workload, view):
            if view.line.mine.admitted or workload.name.startswith("small") or large_fits(workload, view):
                return None
            return Decision(verdict=Verdict.HOLD, reason="too large")

        def declare():
            return Declaration(name="backfill", api=1, role="admission", shares_out=True)

        plugin = Plugin(SimpleNamespace(declare=hookimpl(declare), on_submission=hookimpl(on_submission)))
        self.cluster = OfflineCluster(Config(), Plugins.of(plugin))
        for number in range(waiting):
            self.add(f"large-{number}")
        self.run()
        self.cluster.runtime.advance(1)  # so that those that come later are younger

    def add(self, name):
        self.cluster.server.put(ray_job(name, mode="HTTPMode", groups=[]))

    def run(self, measure=lambda action: action()):
        """Returns what `measure` said of each pass. The newest workload goes first, which is the worst order."""
        costs = []
        while keys := self.cluster.take_requeued():
            for key in sorted(keys, key=lambda key: (key.name[:5], len(key.name), key.name), reverse=True):
                costs.append(measure(lambda key=key: self.cluster.reconcile(key)))
        return costs

    def started(self):
        return [obj["metadata"]["ownerReferences"][0]["name"] for obj in self.cluster.server.all("RayCluster")]


def cost_of_passing(waiting):
    line = Line(waiting, large_fits=lambda workload, view: False)
    line.add("small")
    costs = line.run(lines_run)
    assert line.started() == ["small"]
    return sum(costs)


def dearest_pass_once_all_are_woken(waiting):
    line = Line(waiting, large_fits=lambda workload, view: len(view.line.holders) < 0)
    line.add("small-a")
    line.add("small-b")
    costs = []
    for _ in range(4):
        costs += line.run(lines_run)
        line.cluster.runtime.advance(waiting)
    assert line.started() == ["small-a", "small-b"]
    return max(costs)


def test_passing_a_long_line_costs_no_more_than_passing_a_short_one():
    short = cost_of_passing(6)
    assert cost_of_passing(40) < 1.1 * short


def test_when_a_change_wakes_the_whole_line_no_pass_decides_for_all_of_it():
    """Noting that a waiter was woken takes a few lines. Deciding for it takes thousands."""
    assert dearest_pass_once_all_are_woken(40) - dearest_pass_once_all_are_woken(20) < 20 * 400


def test_a_waiter_far_ahead_whose_wake_up_is_put_off_still_goes_first():
    def large_fits(workload, view):
        return len(view.line.holders) == 2 and workload.name == "large-0"

    line = Line(20, large_fits)
    for name in ("small-a", "small-b", "small-c"):  # the second change to the holders is throttled
        line.add(name)
        line.run()
    for _ in range(4):
        line.cluster.runtime.advance(1)
        line.run()
    assert line.started() == ["small-a", "small-b", "large-0", "small-c"]


if __name__ == "__main__":
    print("all passes of a job that passes the line:", cost_of_passing(int(sys.argv[1])))
