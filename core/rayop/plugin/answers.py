"""What hooks answer with. Build them by keyword: each may gain fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from rayop.kube.kinds import Kind

HOOK_API = 1
"""The version of the hook API that this rayop offers. It rises only with a change that would break a plugin."""


class Settings(BaseModel):
    """The base of a plugin's settings model: snake_case in Python, camelCase in the file, and no unknown key."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, use_attribute_docstrings=True)


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """The core derives a plugin's watches, RBAC and start-up checks from this."""

    name: str
    """The plugin's entry point. Any other entry point to the same module is another name for it."""
    api: int
    """The hook API version that it was written for. Write the number, not `HOOK_API`."""
    role: Literal["placement", "admission", "edit", "observer"] = "placement"
    """An edit plugin only changes pods and children. An admission plugin says when a workload starts, and a placement
    plugin where its pods go. They are called in that order. An observer is only told what has happened."""
    settings: type[BaseModel] = Settings
    """The model of its section in the config file."""
    owns: Sequence[Kind] = ()
    """The namespaced kinds that it makes. While one's CRD is missing, its workloads are held."""
    optional: Sequence[Kind] = ()
    """Those of `owns` that a cluster may lack, which then holds no workload. Ask `view.knows` before making one."""
    reads: Sequence[Kind] = ()
    """The other kinds that it reads. It must cope without them: see `View.knows`."""
    patches_status: bool = False
    """It answers with `PatchStatus`."""
    shares_out: bool = False
    """It divides something among workloads. Its hooks then see them all in `view.line`, and its decisions that give one
    more are carried out one at a time, in the order of `join_line`, each seeing the last one's writes."""
    resizes_pods: bool = False
    """Its pod edits change requests, so they come before any plugin decides. An edit plugin need not say so."""
    scheduler_name: str = ""
    """The `schedulerName` by which its pods are known when another operator made them. A setting of that name wins."""
    labels: Sequence[str] = ()
    """The labels that it reads on a workload, so that `rayop plan` can spot a misspelt one."""
    components: Sequence[str] = ()
    """Words in the name of the scheduler's own pods or Lease, by which `rayop doctor` finds it."""
    local: Path | None = None
    """A file that tells `rayop local` how to run the scheduler."""


@dataclass(frozen=True)
class Ensure:
    """Make the object, owned by the workload, or bring it to this.

    A field that is absent or None is removed if the plugin set it before, and otherwise left to whoever sets it."""

    obj: Mapping[str, Any]


@dataclass(frozen=True)
class Keep:
    """Leave an existing object as it is."""

    obj: Mapping[str, Any]


@dataclass(frozen=True)
class Replace:
    """As Ensure, but by deleting the object and making it anew when it differs: for immutable fields."""

    obj: Mapping[str, Any]


@dataclass(frozen=True)
class PatchStatus:
    """Keep an object from the view, and merge `status` into its status unless it has changed since."""

    obj: Mapping[str, Any]
    status: Mapping[str, Any]


@dataclass(frozen=True)
class Release:
    """Delete an object that the workload owns, whoever made it. `note`, if given, goes into the event."""

    obj: Mapping[str, Any]
    note: str = ""


Intent = Ensure | Keep | Replace | PatchStatus | Release


class Verdict(StrEnum):
    PROCEED = "proceed"
    """Make pods, once the intents have been carried out."""
    HOLD = "hold"
    """Make no pod. Those that exist stay."""
    REJECT = "reject"
    """It can never run as written. A job not yet sent to Ray fails; anything else is held."""
    EVICT = "evict"
    """Delete the pods, then start a new attempt. It does not count as a failure."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The objects that should exist, and whether pods may. Any other object that the plugin made is deleted.

    A bare verdict, with no intents, to hold, reject or evict leaves the objects as they are while a pod exists."""

    intents: Sequence[Intent] = ()
    verdict: Verdict = Verdict.PROCEED
    reason: str = ""
    """Shown on the workload. Required unless the verdict is to proceed."""
    queue: str = ""
    """The scheduler's queue that the workload is in, for metrics."""
    limits: Mapping[str, int] | None = None
    """The most pods of each pod set that may be scheduled, by name. One that is not named may have none.
    A limit deletes no pod, so later plugins never see a pod set as smaller than the pods that it has.

    Under autoscaling the rest are made too, with a scheduling gate. When a limit rises, the gate is lifted a replica at
    a time, and those pods get the metadata, node selector and tolerations of the latest pod edits.
    Until then they have no label of an admission plugin's."""
    warnings: Sequence[str] = ()
    """Each becomes a Warning event on the workload, once."""
    request: Mapping[str, Any] | None = None
    """JSON for `call_scheduler`. The reply comes as `view.reply` in a later pass."""
    recheck_after: float | None = None
    """Seconds until the hook is called again, and `request` sent again, even if nothing has changed."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Labels for the workload's own object, set before any pod is made. One that it already has is left alone."""


@dataclass(frozen=True, kw_only=True)
class PodEdit:
    """Changes to a pod set's template. Ray's own labels cannot be changed.

    The value of a label or an annotation may hold `EACH_REPLICA`, and then differs from replica to replica."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    scheduler_name: str = ""
    priority_class: str = ""
    """Applied unless the template has its own."""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerations: Sequence[Mapping[str, Any]] = ()
    gates: Sequence[str] = ()
    """Scheduling gates to add."""
    without_gates: Sequence[str] = ()
    """Names of gates to leave off: those that the plugin's own scheduler put in the template, and would not lift."""
    spec: Mapping[str, Any] = field(default_factory=dict)
    """A merge patch of the pod's spec, in which None removes a field. Containers, variables, volumes, mounts and other
    lists with a key merge by it. Tolerations, `envFrom` and affinity rules add to the pod's. Other lists replace.

    Ray's container is the first in `pod_set.template`. To change what a pod requests, see `resizes_pods`."""


@dataclass(frozen=True, kw_only=True)
class ChildEdit:
    """Changes to a child's metadata."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    strip: str = ""
    """First remove the labels, annotations and gates that start with this, from a Job's pod template too."""
    controlled: bool = True
    """False gives the cleanup Job a plain owner reference, so that it is queued in its own right."""


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Why a workload waits."""

    message: str
    """The most specific thing that the scheduler said."""
    advice: str = ""
    """What the user can do about it."""
    details: Sequence[str] = ()
    """More lines for `rayop explain`, such as who holds the quota."""
    hopeless: bool = False
    """No amount of waiting will help. `rayop plan` calls that an error."""
    refused: Sequence[str] = ()
    """The names of the pod sets whose pods above the minimum wait for quota, and not for nodes.

    If the user asked for that, the core then turns Ray's autoscaler to another group."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What `call_scheduler` made of a request."""

    request: Mapping[str, Any]
    value: Any = None
    error: str = ""
    """Why the call failed. The core tries it again, ever more slowly."""
