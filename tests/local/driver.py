"""Drives `rayop local` as a user does: by its command line, and with kubectl."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from rayop.local.sandbox import linux

RAYOP = [sys.executable, "-m", "rayop"]
REPOSITORY = Path(__file__).parents[2]
ENDS = ("Complete", "Failed", "ValidationFailed")


def until(what, holds, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return found


def run(*arguments, manifests=(), env=None):
    """`rayop local run`, to its end. Both of its outputs are in `stdout`."""
    return subprocess.run(
        [*RAYOP, "local", "run", "--timeout=480", *map(str, arguments), *(["-"] if manifests else [])],
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": list(manifests)}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=REPOSITORY,
        env=os.environ | (env or {}),
    )


class Up:
    """A running `rayop local up`."""

    def __init__(self, process):
        self.process, self.output = process, ""
        for line in process.stdout:
            self.output += line
            if "Ctrl-C" in line:
                break
        found = re.search(r"export KUBECONFIG=(\S+)\n +(\S+) get", self.output)
        assert found, self.output
        self.kubeconfig, self.folder = found[1], Path(found[1]).parent
        self.server = json.loads(Path(self.kubeconfig).read_text())["clusters"][0]["cluster"]["server"]
        self.command = [found[2], f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"]

    def kubectl(self, *arguments, stdin=""):
        done = subprocess.run([*self.command, *map(str, arguments)], input=stdin, text=True, capture_output=True)
        assert self.process.poll() is None, self.process.stdout.read()
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)))

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "{}")

    def list(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, f"--selector={selector}", "-o", "json"))["items"]

    def status(self, kind, name, **wanted):
        """Waits until each wanted field of the status has one of the values given for it."""

        def holds():
            status = self.get(kind, name).get("status", {})
            return all(status.get(field) in values for field, values in wanted.items()) and status

        return until(f"{kind} {name} to have {wanted}", holds, 300)

    def ended(self, job):
        return self.status("rayjob", job, jobDeploymentStatus=ENDS)


def _as_from_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell that runs the tests in the background has it ignored
    linux.die_with_parent()  # or a test run that is killed would leave its cluster up


@contextlib.contextmanager
def up(*arguments):
    argv = [*RAYOP, "local", "up", *map(str, arguments)]
    with subprocess.Popen(
        argv,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=REPOSITORY,
        process_group=0,
        preexec_fn=_as_from_a_terminal,
    ) as process:
        try:
            yield Up(process)
        finally:
            process.send_signal(signal.SIGINT)


def descendants(ancestor):
    """The command line of each process below `ancestor`, by its id."""
    parents, commands = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            commands[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
            parents[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
    family = {ancestor}
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    return {pid: commands[pid] for pid in family - {ancestor}}


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def container(name, script, **fields):
    return {"name": name, "image": "ignored", "command": ["sh", "-c", script], **fields}


def pod(name, *containers, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    spec = {"containers": list(containers), "restartPolicy": "Never", **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def service(name, selector, port, target, **spec):
    spec = {"selector": selector, "ports": [{"port": port, "targetPort": target}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def cluster_spec(workers=0, shared=None, **fields):
    """Ray with its token auth off. Each pod sees the folder `shared` at /shared."""

    def template(name):
        ray = {"name": name, "image": "rayproject/ray:2.61.0", "resources": {"limits": {"cpu": "1", "memory": "2Gi"}}}
        if not shared:
            return {"spec": {"containers": [ray]}}
        ray["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
        return {"spec": {"containers": [ray], "volumes": [{"name": "shared", "hostPath": {"path": str(shared)}}]}}

    group = {"groupName": "workers", "replicas": workers, "minReplicas": workers, "maxReplicas": 2}
    return {
        "rayVersion": "2.61.0",
        "authOptions": {"mode": "disabled"},
        "headGroupSpec": {"template": template("ray-head")},
        "workerGroupSpecs": [group | {"template": template("ray-worker")}],
        **fields,
    }


def ray_job(name, entrypoint, cluster=None, **spec):
    spec = {"entrypoint": entrypoint, "rayClusterSpec": cluster or cluster_spec(), **spec}
    return {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec}
