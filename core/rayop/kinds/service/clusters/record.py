"""What a RayService stores on each of its clusters, so that a new operator can go on from any write.

It is a stored format. A later version may add fields, which are kept as they are."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, ValidationError

from rayop.api import names
from rayop.api.stored import Stored
from rayop.kube.kinds import Obj, dig

Digest = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class ClusterRecord(Stored):
    v: int = 1
    """The format's version."""
    claim: str = ""
    """The service's last takeover when this was stored. After a later one it is void: KubeRay has run since."""
    fingerprint: tuple[str, ...] = ()
    """Of the config that the cluster was made from, and of the groups added since."""
    start_options: str = ""
    """A digest of the options that its Serve was started with. Empty if they are not known."""
    controller_options: str = ""
    """The same, for the options of Serve's controller."""
    applied: dict[str, dict[str, str]] = {}
    """For each group, digests of the sizes, tolerations and gates that were last applied from the config."""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    """With `labels`: the keys that were copied from the service."""
    serve: str = ""
    """Where the first release kept the accepted Serve config, as JSON. It is read, and then moved to a Secret."""
    serve_accepted: Digest = ""
    """Of the last Serve config that its Ray accepted."""
    serve_copied: Digest = ""
    """Of the Serve config that is in a Secret."""
    no_proxy: bool = False
    """Its Serve runs no proxy: its applications are reached by handles, or take their work from a queue."""
    served: bool = False
    """Requests may have been sent to it."""
    retired_at: float | None = None
    """When requests stopped being sent to it, in seconds since the epoch."""
    gave_up: str = ""
    """A digest of the edit whose upgrade ran out of time, and is not tried again."""

    def dump(self) -> str:
        """JSON with the version first. Any other field at its default is left out."""
        other_fields = self.model_dump_json(by_alias=True, exclude_defaults=True, exclude={"v"})
        return f'{{"v":{self.v},' + other_fields.removeprefix("{")


def stored_record(cluster: Obj, claim: str) -> ClusterRecord | None:
    """The record on a cluster, if there is a readable one that is not older than the service's `claim`."""
    try:
        record = ClusterRecord.model_validate_json(dig(cluster, "metadata.annotations", {})[names.SERVICE_RECORD])
    except (KeyError, ValidationError):
        return None
    return record if record.claim >= claim else None
