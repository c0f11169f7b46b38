"""What hands a job to Ray: the submitter's pod or sidecar, and the body of an HTTP submission."""

from __future__ import annotations

from dataclasses import dataclass

from rayop.api import kinds, names
from rayop.cache.pod import Auth
from rayop.config.settings import Config
from rayop.kinds.cluster.render.blueprint import shell
from rayop.kinds.cluster.render.children import make
from rayop.kinds.cluster.render.containers import append, authenticate, literal, value
from rayop.kinds.cluster.render.ports import named_port, port_number
from rayop.kinds.cluster.spec import RayClusterSpec
from rayop.kinds.job.spec import RayJobSpec, SubmitterConfig
from rayop.kinds.job.submitter.script import submitter_script
from rayop.kinds.job.validation import entrypoint_resources, has_own_submit_command, runtime_env
from rayop.kube.kinds import Obj, dig

DEFAULT_RESOURCES = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
INHERITED_BY_POD = ("securityContext", "imagePullSecrets")
INHERITED_BY_CONTAINER = ("securityContext", "imagePullPolicy")
"""The default submitter runs the head's image, so it needs what lets the head be pulled and pass Pod Security."""
ATTEMPT_VARIABLE = "RAYOP_ATTEMPT"
IGNORE_DISRUPTIONS = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
"""An eviction or a preemption is not the submitter's failure, so it uses up none of its retries."""


@dataclass(frozen=True)
class Run:
    """One attempt's job in Ray."""

    job_id: str
    attempt: int
    mark: str = ""
    """Goes into the job's metadata, to tell it from another of the same id."""

    @staticmethod
    def of(spec: RayJobSpec, uid: str, cluster: str, job_id: str, attempt: int) -> Run:
        """An id that the operator drew is nobody else's, and needs no mark."""
        is_given = bool(spec.job_id) and job_id in (spec.job_id, f"{spec.job_id}-{attempt}")
        return Run(job_id, attempt, f"{uid}/{cluster}" if is_given else "")


def submission(spec: RayJobSpec, run: Run) -> Obj:
    """The body of `POST /api/jobs/`."""
    options = {
        "runtime_env": _with_attempt(runtime_env(spec.runtime_env_yaml), run.attempt),
        "metadata": {**spec.metadata, names.MARK_KEY: run.mark} if run.mark else spec.metadata,
        "entrypoint_num_cpus": spec.entrypoint_num_cpus,
        "entrypoint_num_gpus": spec.entrypoint_num_gpus,
        "entrypoint_resources": entrypoint_resources(spec.entrypoint_resources),
    }
    given = {field: option for field, option in options.items() if option}
    return {"entrypoint": spec.entrypoint, "submission_id": run.job_id, **given}


def _with_attempt(env: Obj, attempt: int) -> Obj:
    """The runtime env reaches the driver, its tasks and its actors, even on a cluster that other jobs share."""
    variables = env.get("env_vars") or {}
    if not isinstance(variables, dict):
        return env  # Ray refuses it, and says why
    return {**env, "env_vars": {**variables, ATTEMPT_VARIABLE: str(attempt)}}


def _default_container(cluster: RayClusterSpec) -> Obj:
    ray: Obj = next(iter(cluster.head_group_spec.containers), {})
    inherited = {key: ray[key] for key in INHERITED_BY_CONTAINER if key in ray}
    container = {"name": names.SUBMITTER, "image": ray.get("image", ""), **inherited, "resources": DEFAULT_RESOURCES}
    if dig(ray, "securityContext.readOnlyRootFilesystem"):  # `ray job submit` packs a local working_dir into a file
        container["env"] = [value("TMPDIR", "/dev/shm")]
    return container


def _default_pod(cluster: RayClusterSpec) -> Obj:
    head = cluster.head_group_spec.template.get("spec", {})
    inherited = {key: head[key] for key in INHERITED_BY_POD if key in head}
    return {**inherited, "containers": [_default_container(cluster)]}


def _environment(dashboard: str, run: Run) -> list[Obj]:
    pairs = {"PYTHONUNBUFFERED": "1", "RAY_DASHBOARD_ADDRESS": dashboard, "RAY_JOB_SUBMISSION_ID": literal(run.job_id)}
    pairs[ATTEMPT_VARIABLE] = str(run.attempt)  # for `$(RAYOP_ATTEMPT)`, and for a command of the user's own
    return [value(*pair) for pair in pairs.items()]


def submitter_template(spec: RayJobSpec, cluster: RayClusterSpec) -> Obj:
    """The submitter's pod as a scheduler needs to know it: without its script."""
    template = spec.submitter_pod_template or {}
    if not template.get("spec", {}).get("containers"):
        template = {"spec": _default_pod(cluster)}
    metadata = template.get("metadata", {})
    labels = {**metadata.get("labels", {}), names.CREATED_BY: names.OPERATOR}
    pod = {**template["spec"], "restartPolicy": template["spec"].get("restartPolicy") or "Never"}
    return {"metadata": {"labels": labels, "annotations": metadata.get("annotations", {})}, "spec": pod}


def with_script(
    template: Obj, spec: RayJobSpec, config: Config, run: Run, dashboard: str, session: str, auth: Auth
) -> Obj:
    """The submitter's pod, ready to run. A command that the user gave takes the script's place."""
    pod = dict(template["spec"])
    first, *others = pod["containers"]
    first = dict(first)
    if not first.get("command"):
        body = submission(spec, run)
        script = submitter_script(body, f"http://{dashboard}", session=session, nodes=0, is_sidecar=False)
        first.update(command=shell(config), args=script)
    append(first, "env", _environment(dashboard, run))
    authenticate(pod, first, auth)
    return {**template, "spec": {**pod, "containers": [first, *others]}}


def origin_labels(ray_job: str) -> dict[str, str]:
    return {names.ORIGIN_NAME: ray_job, names.ORIGIN_KIND: "RayJob"}


def submitter_job(ray_job: str, spec: RayJobSpec, name: str, template: Obj) -> Obj:
    """The Job that runs the submitter's pod in K8sJobMode."""
    settings = spec.submitter_config or SubmitterConfig()
    pod_labels = {**template["metadata"]["labels"], **origin_labels(ray_job)}
    template = {**template, "metadata": {**template["metadata"], "labels": pod_labels}}
    labels = {**origin_labels(ray_job), names.CREATED_BY: names.OPERATOR}
    job_spec = {"backoffLimit": settings.backoff_limit, "template": template}
    # Only our own script is known to be safe to repeat. Kubernetes takes a policy only for pods that never restart.
    if not has_own_submit_command(spec) and template["spec"]["restartPolicy"] == "Never":
        job_spec["podFailurePolicy"] = IGNORE_DISRUPTIONS
    return make(kinds.JOB, name, labels, spec=job_spec)


def sidecar(spec: RayJobSpec, cluster: RayClusterSpec, config: Config, run: Run, workers: int) -> Obj:
    """The container that submits the job from the head pod in SidecarMode, once `workers` have joined Ray."""
    head = cluster.head_group_spec
    port = named_port(head.containers[0], "dashboard") or port_number(head.ray_start_params, "dashboard-port", 8265)
    nodes = 1 + workers
    script = submitter_script(
        submission(spec, run), f"http://127.0.0.1:{port}", session="", nodes=nodes, is_sidecar=True
    )
    container = {**_default_container(cluster), "command": shell(config), "args": script}
    append(container, "env", _environment("", run))
    authenticate({}, container, Auth.of(head.containers[0]))
    return container
