"""The key that signs attempt records. It is kept in a Secret beside the Lease, and made by the first leader."""

from __future__ import annotations

import asyncio
import base64
import secrets

import structlog

from rayop.api import kinds
from rayop.cache.store import Store
from rayop.kube.errors import ApiError
from rayop.kube.kinds import dig
from rayop.kube.transport import Transport
from rayop.reconcile.signer import Signer
from rayop.workload.signing import signer_with_new_key

log = structlog.get_logger()
KEY_BYTES = 32
RETRY_SECONDS = 1


async def load_signer(transport: Transport, store: Store, namespace: str, name: str) -> Signer:
    """Call it as the leader, with a full cache: a new key accepts the records that exist at that moment."""
    new_key = secrets.token_bytes(KEY_BYTES)
    while True:
        try:
            key = await _stored_key(transport, namespace, name, new_key)
            break
        except ApiError as error:
            if error.status in (403, 404, 422):
                why = "cannot keep the signing key, so an edit of a record while no operator runs will go unnoticed"
                log.warning(why, secret=f"{namespace}/{name}", error=error.message)
                key = new_key
                break
            await asyncio.sleep(RETRY_SECONDS)
    if key != new_key:
        return Signer(key)
    workloads = (obj for kind in (kinds.RAY_JOB, kinds.RAY_CLUSTER) for obj in store.table(kind).objects())
    return signer_with_new_key(key, workloads)


async def _stored_key(transport: Transport, namespace: str, name: str, new_key: bytes) -> bytes:
    secret = await transport.get(kinds.SECRET, namespace, name)
    if secret is None:
        body = {"metadata": {"name": name}, "immutable": True, "data": {"key": base64.b64encode(new_key).decode()}}
        secret = await transport.call("POST", kinds.SECRET.path(namespace), body)
    if not (key := dig(secret, "data.key")):
        raise ApiError(422, "it has no `key`: delete it, and restart the operator")
    return base64.b64decode(key)
