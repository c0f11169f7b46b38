"""The script of the shell that is a Ray container's first process. It runs the user's command, and then Ray.

Ray does not take the shell's place, since it would reap no orphans. A stopped job's driver is one, and Ray waits for it
even as a zombie. So the shell passes on SIGTERM, and ends with Ray's exit code."""

from __future__ import annotations

import re

from rayop.api import names
from rayop.kinds.cluster.render.blueprint import Blueprint
from rayop.kinds.cluster.render.ports import port_number
from rayop.kube.kinds import Obj

ULIMIT = "ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}"
SHELL_CALL = re.compile(r"(/usr)?(/bin/)?(ba)?sh -l?cl?( --)?")
SHELL_WITHOUT_SCRIPT = re.compile(r"((/usr/bin/)?env )?(\S*/)?(a|ba|da|z)?sh( --?[a-z]*| pipefail)*")
DRAIN = "kill $ray"
UNTIL_NO_JOB_RUNS = """import time
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient()
while not all(job.status.is_terminal() for job in client.list_jobs()):
    time.sleep(0.5)"""
LAST_COPY_SECONDS = 1
"""Between the end of the last job and the head's, for the operator's last copy of the log."""


def script(container: Obj, start: str, on_sigterm: str) -> str | None:
    """None if the container's own command starts Ray."""
    run_ray = _run_ray(on_sigterm)
    words = [*container.get("command", ()), *container.get("args", ())]
    line = " ".join(words).strip()
    if not line or SHELL_WITHOUT_SCRIPT.fullmatch(line):
        return f"{run_ray}\n{ULIMIT}; rayop_run {start}"
    if re.search(r"\bray\s+start\b", line):
        return None
    # Joined by spaces, `bash -c "a b"` would run `a` alone. Its script runs in our shell, so that exports reach Ray.
    users_script = words[-1] if SHELL_CALL.fullmatch(" ".join(words[:-1])) else line
    return f"{run_ray}\n{{ {users_script}\n}} && {{ {ULIMIT}; true; }} && rayop_run {start}"


def _run_ray(on_sigterm: str) -> str:
    """Defines `rayop_run`, so that the script ends in the `ray start` command, as KubeRay's does."""
    lines = (
        f"rayop_stop() {{ {on_sigterm}",
        "}",
        "rayop_run() {",
        '{ trap - INT QUIT; exec "$@"; } & ray=$!',  # a background command would ignore those two
        "trap rayop_stop TERM INT",
        "while wait $ray; code=$?; kill -0 $ray 2>/dev/null; do :; done",
        "exit $code",
        "}",
    )
    return "\n".join(lines)


def how_head_stops(cluster: Blueprint, params: dict[str, str]) -> str:
    """Ray's drain lasts until the node is idle. A job's head should last as long as its job, which is not the same.

    Ray Train and Ray Data leave detached actors on the head, and a driver on a worker leaves it idle."""
    if not cluster.traits.ends_with_its_jobs:
        return DRAIN
    dashboard = f"http://127.0.0.1:{port_number(params, 'dashboard-port', 8265)}"
    await_jobs = f"RAY_ADDRESS={dashboard} no_proxy=127.0.0.1 python -c '{UNTIL_NO_JOB_RUNS}' 2>/dev/null"
    end_with_jobs = f"{await_jobs} && sleep {LAST_COPY_SECONDS} && kill -9 $ray"
    if names.is_true(cluster.annotations.get(names.DRIVER_ON_WORKER)):
        return f"{{ {end_with_jobs} || {DRAIN}; }} &"
    return f"{DRAIN}; {{ sleep 1; {end_with_jobs}; }} &"  # most heads have gone by then
