"""The submitter's script, run by a real shell with stand-ins for `ray` and for its questions to the dashboard."""

import json
import subprocess

import pytest

from rayop.cache.pod import Auth
from rayop.config.settings import Config
from rayop.kinds.job.spec import RayJobSpec
from rayop.kinds.job.submitter.program import NEEDS_CLI
from rayop.kinds.job.submitter.render import Run, submission, submitter_template, with_script
from rayop.testing import Harness, manifests
from support import ray_job
from support.offline import Offline, env, ray_template

HOSTILE = "$HOME `id` 'a' \"b\""


def submitter(**fields):
    spec = RayJobSpec.model_validate(ray_job(**fields)["spec"])
    template = submitter_template(spec, spec.ray_cluster_spec)
    pod = with_script(template, spec, Config(), Run("id", 1), "head:8265", "", Auth())
    return pod["spec"]["containers"][0]


def calls(container, answer=0, followed=NEEDS_CLI):
    """The arguments of each call of `ray`. The kubelet turns `$$` into `$` first."""
    python = f"python() {{ case $3 in ready) return {answer};; follow) return {followed};; esac; return {NEEDS_CLI}; }}"
    stand_ins = f'{python}; ray() {{ printf "%s\\t" "$@"; echo; }}\n'
    script = stand_ins + container["args"][0].replace("$$", "$")
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    return [line.split("\t")[:-1] for line in done.stdout.splitlines()]


def test_a_plain_entrypoint_goes_as_words_and_everything_else_stays_text():
    runtime = {"env_vars": {"A": HOSTILE}}
    fields = {"runtimeEnvYAML": json.dumps(runtime), "metadata": {"k": HOSTILE}, "entrypointNumGpus": 0.5}
    submit, follow = calls(submitter(entrypoint="python 'a b.py' --x=1\n", **fields))
    flags = dict(word.partition("=")[::2] for word in submit)
    assert submit[-4:] == ["--", "python", "a b.py", "--x=1"]
    runtime["env_vars"]["RAYOP_ATTEMPT"] = "1"
    assert (json.loads(flags["--runtime-env-json"]), json.loads(flags["--metadata-json"])) == (runtime, {"k": HOSTILE})
    assert (flags["--submission-id"], flags["--entrypoint-num-gpus"]) == ("id", "0.5")
    assert follow[:2] == ["job", "logs"]


def test_a_retried_submitter_only_follows_and_one_at_another_head_does_nothing():
    assert [call[1] for call in calls(submitter(), answer=3)] == ["logs"]
    assert calls(submitter(), answer=1) == []


@pytest.mark.parametrize("followed", [0, 1])
def test_the_cli_does_not_repeat_a_log_that_the_program_has_begun_to_copy(followed):
    assert [call[1] for call in calls(submitter(), followed=followed)] == ["submit"]


def test_a_template_keeps_its_own_command_and_learns_the_address():
    container = submitter(submitterPodTemplate=ray_template(command=["mine"]))
    assert (container["command"], container.get("args")) == (["mine"], None)
    assert env(container) == {
        "PYTHONUNBUFFERED": "1",
        "RAY_DASHBOARD_ADDRESS": "head:8265",
        "RAY_JOB_SUBMISSION_ID": "id",
        "RAYOP_ATTEMPT": "1",
    }


def test_the_sidecar_blocks_on_the_job_in_a_head_that_never_restarts():
    head = Offline(ray_job(mode="SidecarMode")).pod("head")["spec"]
    [submit] = calls(head["containers"][1])
    assert (head["restartPolicy"], submit[3]) == ("Never", "http://127.0.0.1:8265")
    assert "--no-wait" not in submit


RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_the_default_submitter_has_the_heads_security_context_and_pull_secrets(mode):
    head = ray_template(securityContext=RESTRICTED)
    head["spec"] |= {"securityContext": {"runAsNonRoot": True}, "imagePullSecrets": [{"name": "registry"}]}
    k8s = Harness()
    k8s.add(manifests.ray_job(mode=mode, head=head))
    pod = k8s.pods("submittergroup" if mode == "K8sJobMode" else "headgroup")[0]["spec"]
    assert (pod["securityContext"], pod["imagePullSecrets"]) == ({"runAsNonRoot": True}, [{"name": "registry"}])
    assert (pod["containers"][-1]["name"], pod["containers"][-1]["securityContext"]) == (
        "ray-job-submitter",
        RESTRICTED,
    )


def test_an_http_submission_holds_only_what_is_set():
    spec = RayJobSpec.model_validate({"entrypoint": "a && b", "entrypointResources": '{"x": 1}'})
    assert submission(spec, Run("id", 3)) == {
        "entrypoint": "a && b",
        "submission_id": "id",
        "entrypoint_resources": {"x": 1},
        "runtime_env": {"env_vars": {"RAYOP_ATTEMPT": "3"}},
    }
