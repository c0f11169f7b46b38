"""Reads a RayCronJob and says what is wrong with it."""

from __future__ import annotations

from rayop.config.settings import Config
from rayop.errors import UserError
from rayop.kinds.cluster.elasticity import annotation_problems
from rayop.kinds.cron.policy import policy_problems
from rayop.kinds.cron.schedule import Schedule
from rayop.kinds.cron.spec import RayCronJobSpec
from rayop.kinds.job.validation import job_problems
from rayop.kube.kinds import Obj
from rayop.reconcile.problems import Problem, name_problems, parse

MAX_NAME_LENGTH = 36
"""A job's name adds a dash and the tick's minute, and must still be short enough for a RayJob."""


def read_cron_job(obj: Obj, config: Config) -> tuple[RayCronJobSpec, list[Problem]]:
    spec, problems = parse(RayCronJobSpec, obj.get("spec"))
    if problems:
        return spec, problems
    problems += name_problems(obj["metadata"]["name"], MAX_NAME_LENGTH)
    problems += job_problems(spec.job_template, {}, config, ("spec", "jobTemplate"))
    annotations = obj["metadata"].get("annotations") or {}
    problems += policy_problems(annotations)
    problems += annotation_problems(annotations)  # its jobs inherit them
    try:
        Schedule(spec.schedule, spec.time_zone)
    except UserError as error:
        problems.append(Problem(("spec", "schedule"), str(error)))
    return spec, problems
