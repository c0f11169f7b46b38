"""The script that a submitter runs. All but the entrypoint goes into it as plain text."""

from __future__ import annotations

import shlex

import orjson

from rayop.api import names
from rayop.kinds.cluster.render.containers import literal
from rayop.kinds.job.submitter.entrypoint import hand_over
from rayop.kinds.job.submitter.program import NEEDS_CLI, PROGRAM, SIDECAR_PROGRAM, SUBMIT_FLAGS, TERMINATION_LOG
from rayop.kube.kinds import Obj, dig

STEP_OR_CLI = f'rayop_do() {{ rayop_ask "$@" || {{ [ "$?" = {NEEDS_CLI} ] && "${{@:2}}"; }}; }}'
"""`rayop_do STEP COMMAND...` has the program do the work of that command of Ray's CLI, or else runs the command."""


def _quoted(*words: str) -> str:
    """Words that neither the shell nor the kubelet's `$(VAR)` expansion will change."""
    return literal(shlex.join(words))


def _needs_no_client(runtime_env: Obj) -> bool:
    """Ray's client uploads local folders and reads local files of requirements. Any other field is left to it too."""
    modules, packages = runtime_env.get("py_modules", []), runtime_env.get("pip", [])
    if not (isinstance(modules, list) and isinstance(packages, list)):
        return False
    sources = [*modules, runtime_env["working_dir"]] if "working_dir" in runtime_env else modules
    all_remote = all("://" in str(source) for source in sources)
    return all_remote and runtime_env.keys() <= {"env_vars", "pip", "py_modules", "working_dir"}


def submitter_script(body: Obj, address: str, *, session: str, nodes: int, is_sidecar: bool) -> list[str]:
    """The shell script, and its arguments, that submits `body` unless Ray already has it, and copies its log.

    It first waits until Ray has `nodes` nodes. Given a `session`, it refuses a Ray with any other session name."""
    job_id = body["submission_id"]
    flags = [f"{flag}={orjson.dumps(body[field]).decode()}" for field, flag in SUBMIT_FLAGS.items() if field in body]
    if not is_sidecar:
        flags.append("--no-wait")  # the log is followed apart, which also works for a retried submitter
    submit = _quoted("ray", "job", "submit", "--address", address, f"--submission-id={job_id}", *flags)
    if not is_sidecar and _needs_no_client(body.get("runtime_env", {})):
        submit = f"rayop_do submit {submit}"
    arguments = _quoted(address, job_id, body.get("metadata", {}).get(names.MARK_KEY, ""), session, str(nodes))
    # Every Ray node has the token, and Ray would print one that was lent to the entrypoint.
    handover = hand_over(body["entrypoint"], submit, {"RAY_AUTH_TOKEN", *dig(body, "runtime_env.env_vars", ())})
    program = SIDECAR_PROGRAM if is_sidecar else PROGRAM
    lines = [
        "set -e",
        f'rayop_ask() {{ python -c {_quoted(program)} "$@" {arguments}; }}',
        literal(STEP_OR_CLI),
        f"trap '[ -s {TERMINATION_LOG} ] || rayop_ask verdict 2>/dev/null || true' EXIT",
        "rayop_known=0; rayop_ask ready || rayop_known=$?",
        'if [ "$rayop_known" = 0 ]; then',
        *handover.lines,
        'elif [ "$rayop_known" != 3 ]; then exit 1; fi',
    ]
    if not is_sidecar:
        lines.append("rayop_do follow " + _quoted("ray", "job", "logs", "--address", address, "--follow", "--", job_id))
    script = "\n".join(lines)
    return [script] if handover.argument is None else [script, names.SUBMITTER, handover.argument]
