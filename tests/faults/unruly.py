"""Plugins that go wrong in one way each, for workloads labelled `misbehave`. A ConfigMap stands for the gang."""

import os
import sys
import threading
import time

from rayop import Decision, Declaration, Ensure, Kind, PodEdit, Verdict, hookimpl

GANG = Kind("v1", "ConfigMap", "configmaps", labels="gang")


def gang(workload, **meta):
    meta = {"name": workload.name, "labels": {"gang": "yes"}, **meta}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta}


class Plugin:
    def __init__(self, name, misbehave=None):
        self.name, self.misbehave = name, misbehave

    @hookimpl
    def declare(self):
        return Declaration(name=self.name, api=1, owns=[GANG])

    @hookimpl
    def on_submission(self, workload):
        if "misbehave" in workload.labels:
            return self.misbehave(workload)
        return Decision(intents=[Ensure(gang(workload))])

    @hookimpl
    def on_terminal(self, workload):
        return self.misbehave(workload) if "misbehave" in workload.labels else None


class Gate(Plugin):
    @hookimpl
    def declare(self):
        return Declaration(name=self.name, api=1, role="admission", owns=[GANG])

    @hookimpl
    def on_submission(self, workload):
        return Decision(intents=[Ensure(gang(workload, name=f"{workload.name}-admission"))])


class Editor(Plugin):
    """Its gang is sound, and its edit of the pods is not."""

    @hookimpl
    def on_submission(self, workload):
        return Decision(intents=[Ensure(gang(workload))])

    @hookimpl
    def add_metadata_to_pod(self, workload):
        return PodEdit(labels={"size": 3}) if "misbehave" in workload.labels else None

    on_terminal = None


class Remote(Plugin):
    @hookimpl
    def on_submission(self, view):
        reason = view.reply.error if view.reply else "asking"
        return Decision(verdict=Verdict.HOLD, reason=reason, request={"reserve": 1})

    @hookimpl
    async def call_scheduler(self):
        self.misbehave(None)

    on_terminal = None


class Abort(BaseException):
    pass


def raising(error):
    def misbehave(_):
        raise error

    return misbehave


def answering(make):
    return lambda workload: Decision(intents=[Ensure(make(workload))])


def spin(_):
    while True:
        pass


def swallow(_):
    while True:
        try:  # noqa: SIM105
            time.sleep(3600)
        except:  # noqa: E722
            pass


sound = Plugin("sound")
gate = Gate("gate")
raises = Plugin("raises", raising(RuntimeError("out of cheese")))
exits = Plugin("exits", lambda _: sys.exit("goodbye"))
garbles = Plugin("garbles", raising(OSError("no file " + os.fsdecode(b"caf\xe9"))))
nonsense = Plugin("nonsense", lambda _: 42)
unwritable = Plugin("unwritable", answering(lambda workload: {**gang(workload), "data": {"a": {1, 2}}}))
undeclared = Plugin("undeclared", answering(lambda workload: {**gang(workload), "kind": "Secret"}))
abroad = Plugin("abroad", answering(lambda workload: gang(workload, namespace="default")))
mutates = Plugin("mutates", lambda workload: workload.pod_sets[0].template["spec"]["containers"].clear())
edits = Editor("edits")
aborts = Remote("aborts", raising(Abort("no way")))
blocks = Remote("blocks", lambda _: threading.Event().wait())
spins = Plugin("spins", spin)
waits = Plugin("waits", lambda _: threading.Event().wait())
swallows = Plugin("swallows", swallow)
