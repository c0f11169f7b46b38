"""Times `rayop top` and `rayop usage` on RayJobs of a head and one worker.

A quarter of them run, and the rest wait with their pods."""

import argparse
import json
import statistics
import time

from tests.support import group, ray_job

from .trial import trial

RUNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=2000)
    count = parser.parse_args().workloads
    names = [f"{'run' if number % 4 == 0 else 'wait'}{number}" for number in range(count)]
    with trial("rayop run") as t:
        t.ns.hold(lambda pod: pod["metadata"]["name"].startswith("wait"))
        t.ns.create_all(ray_job(name, "serve", mode="HTTPMode", groups=[group(replicas=1)]) for name in names)
        t.wait("all have their pods", lambda: len(t.ns.all("Pod")) == 2 * count, every=1)
        t.operator.kill()  # so that the time is the command's and the API server's alone

        with_bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(t.cluster.folder / "bytecode")}

        def timed(command: str, *flags: str) -> tuple[float, str]:
            began = time.monotonic()
            done = t.cluster.run("rayop", command, "-n", t.ns.name, *flags, env=with_bytecode)
            done.check_returncode()
            return time.monotonic() - began, done.stdout

        for command in ("top", "usage"):
            timed(command)  # it compiles the checkout, as pip does a package that it installs
            json_seconds, text = timed(command, "-o", "json")
            print(f"{command}, {len(json.loads(text)['workloads'])} workloads: {json_seconds:.1f} s as JSON")
            median = statistics.median(timed(command)[0] for _ in range(RUNS))
            print(f"{command}: {median:.1f} s as a table, the median of {RUNS} runs")


if __name__ == "__main__":
    main()
