"""The script that a submitter runs. All but the entrypoint goes into it as plain text."""

from __future__ import annotations

import shlex

import orjson

from rayop.api import names
from rayop.kinds.cluster.render.containers import literal
from rayop.kinds.job.ray.polls import MARK_KEY
from rayop.kinds.job.submitter.entrypoint import hand_over
from rayop.kinds.job.submitter.program import FOLLOW_LOG_PROGRAM, NO_SDK, PROGRAM, SUBMIT_FLAGS
from rayop.kube.kinds import Obj, dig


def _quoted(*words: str) -> str:
    """Words that neither the shell nor the kubelet's `$(VAR)` expansion will change."""
    return literal(shlex.join(words))


def submitter_script(body: Obj, address: str, *, session: str, nodes: int, is_sidecar: bool) -> list[str]:
    """The shell script, and its arguments, that submits `body` unless Ray already has it, and copies its log.

    It first waits until Ray has `nodes` nodes. Given a `session`, it refuses a Ray with any other session name."""
    job_id = body["submission_id"]
    flags = [f"{flag}={orjson.dumps(body[field]).decode()}" for field, flag in SUBMIT_FLAGS.items() if field in body]
    if not is_sidecar:
        flags.append("--no-wait")  # the log is followed apart, which also works for a retried submitter
    submit = _quoted("ray", "job", "submit", "--address", address, f"--submission-id={job_id}", *flags)
    arguments = _quoted(address, job_id, body.get("metadata", {}).get(MARK_KEY, ""), session, str(nodes))
    # Every Ray node has the token, and Ray would print one that was lent to the entrypoint.
    handover = hand_over(body["entrypoint"], submit, {"RAY_AUTH_TOKEN", *dig(body, "runtime_env.env_vars", ())})
    lines = [
        "set -e",
        f'rayop_ask() {{ python -c {_quoted(PROGRAM)} "$1" {arguments}; }}',
        "trap 'rayop_ask verdict 2>/dev/null || true' EXIT",
        "rayop_known=0; rayop_ask ready || rayop_known=$?",
        'if [ "$rayop_known" = 0 ]; then',
        *handover.lines,
        'elif [ "$rayop_known" != 3 ]; then exit 1; fi',
    ]
    if not is_sidecar:
        follow = _quoted("python", "-c", FOLLOW_LOG_PROGRAM, address, job_id)
        follow_by_cli = _quoted("ray", "job", "logs", "--address", address, "--follow", "--", job_id)
        lines.append(f'{follow} || {{ [ "$?" = {NO_SDK} ] && {follow_by_cli}; }}')
    script = "\n".join(lines)
    return [script] if handover.argument is None else [script, names.SUBMITTER, handover.argument]
