"""kubectl and Helm against the cluster of E2E_KUBECONFIG, and never the developer's own."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from support import dig, until

PATIENCE_SECONDS = 240


def run(program, *arguments, stdin=None):
    argv = [program, f"--kubeconfig={os.environ['E2E_KUBECONFIG']}", *map(str, arguments)]
    done = subprocess.run(argv, input=stdin or "", text=True, capture_output=True)
    assert done.returncode == 0, f"{' '.join(argv)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def wait(what, holds):
    __tracebackhide__ = True
    return until(what, holds, PATIENCE_SECONDS, every=1)


class Namespace:
    def __init__(self, name):
        self.name = name

    def create(self):
        """It enforces Pod Security `restricted`."""
        meta = {"name": self.name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": meta})
        wait("pods can be made", lambda: self.get("serviceaccount/default"))

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", f"--namespace={self.name}", *arguments, stdin=stdin)

    def rayop(self, *arguments):
        """The command's result, whatever it exits with."""
        options = [f"--kubeconfig={os.environ['E2E_KUBECONFIG']}", f"--namespace={self.name}"]
        argv = [Path(sys.executable).with_name("rayop"), *arguments, *options]
        return subprocess.run(argv, text=True, capture_output=True)

    def apply(self, *objects):
        self.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, objects)))

    def patch(self, target, **spec):
        self.kubectl("patch", target, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def get(self, target, path=""):
        """`target` is KIND/NAME. None if there is no such object, or nothing at that dotted path."""
        obj = json.loads(self.kubectl("get", target, "--ignore-not-found", "--output=json") or "null")
        return dig(obj, path) if path else obj

    def list(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, f"--selector={selector}", "--output=json"))["items"]

    def reaches(self, target, path, *values):
        __tracebackhide__ = True
        wait(f"{path} of {target} is {' or '.join(map(str, values))}", lambda: self.get(target, path) in values)
        return self.get(target)

    def head(self):
        """The name of the namespace's one head, once it is ready."""

        def ready_head():
            for pod in self.list("pods", "ray.io/node-type=head"):
                is_ready = ("Ready", "True") in ((c["type"], c["status"]) for c in dig(pod, "status.conditions", ()))
                if is_ready and "deletionTimestamp" not in pod["metadata"]:
                    return pod["metadata"]["name"]
            return None

        return wait("a head is ready", ready_head)

    def python(self, pod, program):
        """The last line that the program prints in that pod."""
        return self.kubectl("exec", "--stdin", pod, "--", "python", "-", stdin=program).splitlines()[-1]

    def describe(self):
        """For a test that has failed."""
        parts = [
            self.kubectl("get", "pods,jobs,events", "--output=wide"),
            self.kubectl("describe", "rayjobs,rayclusters")[-3000:],
        ]
        for pod in self.list("pods"):
            if pod["status"]["phase"] != "Pending":
                with contextlib.suppress(AssertionError):  # it has gone since, or its node has
                    parts.append(self.kubectl("logs", pod["metadata"]["name"], "--prefix", "--tail=30"))
        return "\n".join(parts)


class Operator(Namespace):
    """The Helm release `rayop`, in a namespace of its own."""

    def helm(self, *arguments, stdin=None):
        return run("helm", f"--namespace={self.name}", *arguments, stdin=stdin)

    def install(self, chart, image, wait=True, **values):
        """Or upgrade."""
        repository, _, tag = image.rpartition(":")
        values["image"] = {"repository": repository, "tag": tag}
        self.helm("upgrade", "--install", "rayop", chart, "--values=-", stdin=json.dumps(values))
        if wait:
            self.await_leader()

    def await_leader(self):
        self.kubectl("rollout", "status", "deployment/rayop", f"--timeout={PATIENCE_SECONDS}s")

        def leads():
            holder = self.get("lease/ray-operator-leader", "spec.holderIdentity") or ""
            pods = self.list("pods")
            return len(pods) == 1 and pods[0]["metadata"]["name"] in holder

        wait("the operator's one pod holds the Lease", leads)

    def uninstall(self):
        self.helm("uninstall", "rayop", "--ignore-not-found")
        wait("the operator's pod is gone", lambda: not self.list("pods"))
