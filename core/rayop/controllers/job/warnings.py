"""What is valid in a RayJob, but will probably not do what its writer means. Each becomes an event."""

from __future__ import annotations

import re

from rayop.controllers.cluster.warnings import warn_of_cluster
from rayop.controllers.job.attempt import Attempt
from rayop.controllers.job.spec import Mode
from rayop.controllers.job.validation import has_own_submit_command

WITHIN_A_WORD = re.compile(
    r"""
      \\.                               # an escaped character, or a continued line
    | '[^']*+'? | "(?:[^"\\]|\\.)*+"?   # quotes
    | `[^`]*+`? | \$\([^()]*+\)         # a substitution
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT = re.compile(r"(?<!\S)#.*")
SHELL_OPERATOR = re.compile(r"&&|\|\||[;|&<>\n]")


def warn_of_job(job: Attempt) -> None:
    if job.problems:
        return
    spec = job.spec
    warn_of_cluster(job.world, job.plan, job.obj, None if spec.cluster_selector else spec.ray_cluster_spec)
    if spec.submission_mode not in (Mode.JOB, Mode.SIDECAR) or has_own_submit_command(spec):
        return
    if operator := job.world.memo("shell operator", spec.entrypoint, lambda: _first_shell_operator(spec.entrypoint)):
        message = (
            f"the entrypoint has {operator!r} outside quotes, so Ray gets only what comes before it and the submitter's"
            " shell takes the rest: put what is meant for Ray in quotes after `bash -c`, or use HTTPMode"
        )
        job.plan.warn(job.obj, "EntrypointSplit", message)


def _first_shell_operator(entrypoint: str) -> str:
    bare = COMMENT.sub("", WITHIN_A_WORD.sub("_", entrypoint))
    found = SHELL_OPERATOR.search(bare.strip().removesuffix(";"))
    return found[0] if found else ""
