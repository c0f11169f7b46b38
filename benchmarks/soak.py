"""Runs thousands of jobs through an operator under random faults. Exits with 1 unless every promise held.

Each job must run once, end as Ray said, and give up its cluster and gang before it is deleted. Nothing may remain at
the end. The operator is killed only in the first half, so that the second shows whether one process's memory is flat.
"""

import argparse
import contextlib
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tests.support import Proxy, Unavailable, dig, ray_job, until

from rayop.errors import UserError

from .trial import Trial, trial

GANGS = "PodGroup.scheduling.volcano.sh"
CREATED_KINDS = ("RayJob", "RayCluster", GANGS, "Pod", "Service", "Job", "Secret", "Role", "RoleBinding")
MAX_MEMORY_RATIO = 1.1
"""The most that memory in the last tenth of the jobs may be, as a ratio to memory in the seventh tenth."""


@dataclass
class Job:
    expected_status: str
    deadline: float


class Soak:
    def __init__(self, t: Trial, proxy: Proxy, rng: random.Random, timeout_seconds: float) -> None:
        self.t, self.proxy, self.rng, self.timeout_seconds = t, proxy, rng, timeout_seconds
        self.live: dict[str, Job] = {}
        self.deleted: list[str] = []
        self.faults: Counter[str] = Counter()
        self.problems: list[str] = []
        self.megabytes: dict[int, list[float]] = {}
        """By tenth of the jobs."""

    def run(self, jobs: int, at_once: int) -> None:
        made, next_fault = 0, 0.0
        while made < jobs or self.live:
            fresh = range(made, min(jobs, made + at_once - len(self.live)))
            self._create(fresh)
            made += len(fresh)
            time.sleep(0.2)
            self._check_and_delete_ended()
            done = made - len(self.live)
            if (code := self.t.operator.exit_code) is not None:
                self.problems.append(f"the operator ended by itself, with code {code}")
                return
            if (tenth := min(9, 10 * done // jobs)) not in self.megabytes:
                print(f"{done} of {jobs} jobs, {self.t.operator.megabytes():.0f} MB", flush=True)
            self.megabytes.setdefault(tenth, []).append(self.t.operator.megabytes())
            if made < jobs and time.monotonic() > next_fault:
                self._inject_fault(may_kill=done < jobs / 2)
                next_fault = time.monotonic() + self.rng.uniform(1, 6)
        self.proxy.clear()
        self._check_the_end()

    def _create(self, numbers: range) -> None:
        manifests = []
        for number in numbers:
            fails = self.rng.random() < 0.1
            entrypoint = f"sleep {self.rng.uniform(0, 2):.1f}" + ("; exit 1" if fails else "")
            mode = self.rng.choice(("K8sJobMode", "HTTPMode", "SidecarMode"))
            manifests.append(ray_job(f"j{number}", entrypoint, mode=mode))
            self.live[f"j{number}"] = Job("FAILED" if fails else "SUCCEEDED", time.monotonic() + self.timeout_seconds)
        self.t.ns.create_all(manifests)

    def _check_and_delete_ended(self) -> None:
        # Deleting a job sooner would let the garbage collector hide what the operator left behind.
        ns = self.t.ns
        held = {
            dig(obj, "metadata.ownerReferences.0.name"): kind for kind in ("RayCluster", GANGS) for obj in ns.all(kind)
        }
        for name, job in list(self.live.items()):
            status = ns.status(name)
            outcome = status.get("jobDeploymentStatus"), status.get("jobStatus")
            ended = outcome[0] in ("Complete", "Failed")
            if (not ended or name in held) and time.monotonic() < job.deadline:
                continue
            if not ended:
                self.problems.append(f"{name} never ended: {outcome} {status.get('message', '')}")
            elif outcome != ("Complete" if job.expected_status == "SUCCEEDED" else "Failed", job.expected_status):
                self.problems.append(f"{name} should have {job.expected_status}: {outcome} {status.get('message', '')}")
            elif name in held:
                self.problems.append(f"{name} ended and kept its {held[name]}")
            ns.delete("RayJob", name)
            self.deleted.append(name)
            del self.live[name]

    def _inject_fault(self, may_kill: bool) -> None:
        proxy, rng, seconds = self.proxy, self.rng, self.rng.uniform(0.5, 3)
        requests = rng.randint(1, 10)

        def silence() -> None:
            proxy.silence_watches()
            time.sleep(seconds)
            proxy.cut_watches()

        def miss_events() -> None:
            proxy.drop_events(lambda *_: True)
            time.sleep(seconds)
            proxy.clear()
            proxy.expire_watches()

        def away() -> None:
            with proxy.away():
                time.sleep(seconds)

        def break_dashboard() -> None:
            self.t.ns.ray.fault = rng.choice(("hang", "refuse", "html", "500", "lose-reply"))
            time.sleep(seconds)
            self.t.ns.ray.fault = None

        faults: dict[str, Callable[[], object]] = {
            "429": lambda: proxy.answer(429, retry_after=1, times=requests),
            "500": lambda: proxy.answer(500, times=requests),
            "409": lambda: proxy.answer(409, verb=("update", "patch"), times=requests),
            "lost reply": lambda: proxy.lose_reply(times=requests),
            "cut watch": proxy.cut_watches,
            "silent watch": silence,
            "missed events": miss_events,
            "away": away,
            "dashboard": break_dashboard,
        }
        if may_kill:
            faults["kill"] = self.t.operator.start
        name = rng.choice(list(faults))
        self.faults[name] += 1
        faults[name]()

    def _check_the_end(self) -> None:
        ns = self.t.ns
        with contextlib.suppress(AssertionError):
            until(
                "nothing remains",
                lambda: not any(ns.list(kind) for kind in CREATED_KINDS),
                self.timeout_seconds,
                every=1,
            )
        self.problems += [f"{kind} {obj['metadata']['name']} leaked" for kind in CREATED_KINDS for obj in ns.list(kind)]
        runs = Counter(run.id.partition("-")[0] for run in ns.ray.runs)
        self.problems += [f"{name} ran {runs[name]} times" for name in self.deleted if runs[name] != 1]
        self.problems += [f"a stand-in failed: {error!r}" for error in self.t.cluster.loop.errors]
        if not {6, 9} <= self.megabytes.keys():
            self.problems.append("too few jobs to judge memory")
            return
        earlier, later = (statistics.median(self.megabytes[tenth]) for tenth in (6, 9))
        print(f"memory: {earlier:.0f} MB, then {later:.0f} MB")
        if later > MAX_MEMORY_RATIO * earlier:
            self.problems.append(f"memory grew from {earlier:.0f} MB to {later:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("command", nargs="?", default="rayop run")
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--at-once", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=300, help="seconds that one job may take")
    args = parser.parse_args()
    if min(args.jobs, args.at_once) < 1:
        parser.error("--jobs and --at-once must be above 0")
    with trial(args.command, proxied=True) as t:
        assert t.proxy
        t.proxy.record = False
        soak = Soak(t, t.proxy, random.Random(args.seed), args.patience)
        soak.run(args.jobs, args.at_once)
        print("faults:", ", ".join(f"{name} x{count}" for name, count in soak.faults.most_common()))
        print(*soak.problems[:50], f"{len(soak.problems)} problems", sep="\n")
        if soak.problems:
            print(f"The logs are in {t.cluster.folder}")
            sys.exit(1)


if __name__ == "__main__":
    try:
        main()
    except (Unavailable, UserError) as error:
        sys.exit(str(error))
