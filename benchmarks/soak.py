"""Runs thousands of jobs through an operator under random faults. Exits with 1 unless every promise held.

Some jobs fail, are retried in place or are suspended, and the webhook observer is active. Each attempt must run once,
end as Ray said, and be told of. A job must give up its cluster and gang before it is deleted, and nothing may remain at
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

from tests.support import Proxy, Unavailable, dig, until
from tests.support.receiver import Receiver, receiving

from rayop.errors import UserError

from .soak_jobs import Job, draw_job
from .trial import Trial, trial

GANGS = "PodGroup.scheduling.volcano.sh"
CREATED_KINDS = ("RayJob", "RayCluster", GANGS, "Pod", "Service", "Job", "Secret", "Role", "RoleBinding")
RECEIVER = ("127.0.0.1", 8099)
"""In the control plane's own network."""
MAX_MEMORY_RATIO = 1.1
"""The most that memory in the last tenth of the jobs may be, as a ratio to memory in the seventh tenth."""


class Soak:
    def __init__(self, t: Trial, proxy: Proxy, receiver: Receiver, rng: random.Random, timeout_seconds: float) -> None:
        self.t, self.proxy, self.receiver, self.rng, self.timeout_seconds = t, proxy, receiver, rng, timeout_seconds
        self.live: dict[str, Job] = {}
        self.sorts: Counter[str] = Counter()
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
            self._hand_out_runs_and_events()
            for job in self.live.values():
                job.disturb(self.t.ns)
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
        jobs = [draw_job(f"j{number}", self.rng, time.monotonic() + self.timeout_seconds) for number in numbers]
        self.live |= {job.name: job for job in jobs}
        self.sorts.update(type(job).__name__ for job in jobs)
        self.t.ns.create_all([job.manifest() for job in jobs])

    def _hand_out_runs_and_events(self) -> None:
        runs, events = self.t.ns.ray.runs, self.receiver.taken
        while runs:
            run = runs.pop(0)
            if job := self.live.get(run.id.partition("-")[0]):
                job.runs.append(run)
            else:
                self.problems.append(f"{run.id} ran after its job had ended")
        while events:
            event = events.pop(0)
            if job := self.live.get(event["data"]["name"]):
                job.events.setdefault(event["id"], event)

    def _check_and_delete_ended(self) -> None:
        # Deleting a job sooner would let the garbage collector hide what the operator left behind.
        ns = self.t.ns
        held = {
            dig(obj, "metadata.ownerReferences.0.name"): kind for kind in ("RayCluster", GANGS) for obj in ns.all(kind)
        }
        for name, job in list(self.live.items()):
            status = ns.status(name)
            ended = status.get("jobDeploymentStatus") in ("Complete", "Failed")
            if (not ended or name in held or not job.told("Finished")) and time.monotonic() < job.deadline:
                continue
            self.problems += job.problems(status)
            if ended and name in held:
                self.problems.append(f"{name} ended and kept its {held[name]}")
            ns.delete("RayJob", name)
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

        def refuse_events() -> None:
            self.receiver.status = 503
            time.sleep(seconds)
            self.receiver.status = 200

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
            "observer": refuse_events,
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
        self._hand_out_runs_and_events()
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
    env = {"RAYOP_WEBHOOK_URL": "http://{}:{}/".format(*RECEIVER)}
    with (
        trial(args.command, "--observers=webhook", proxied=True, env=env) as t,
        receiving(t.cluster.sandbox.listen(*RECEIVER)) as receiver,
    ):
        assert t.proxy
        t.proxy.record = False
        soak = Soak(t, t.proxy, receiver, random.Random(args.seed), args.patience)
        soak.run(args.jobs, args.at_once)
        print("jobs:", ", ".join(f"{name} x{count}" for name, count in soak.sorts.most_common()))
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
