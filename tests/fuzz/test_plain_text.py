"""Users' text reaches Ray as written, through the kubelet's expansion and a real bash with stubs on its PATH."""

import json
import os
import subprocess
from urllib.parse import unquote

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from yarl import URL

from rayop.cache.pod import NO_AUTH
from rayop.config.settings import Config
from rayop.kinds.cluster.render.start import ray_start
from rayop.kinds.job.submitter.program import NEEDS_CLI
from rayop.kinds.job.submitter.render import Run, sidecar, submitter_template, with_script
from rayop.kinds.job.validation import read_job
from rayop.kube.kinds import segment
from rayop.local.node.environment import expand
from support import ray_job

BITS = ["a", " ", "'", '"', "\\", "$", "$$", "$(WHO)", "$WHO", "${WHO}", "`echo x`", "$(echo x)", ";", "&", "|", "#"]
BITS += ["*", "~", "!", "-", "--help", "é", "%2F", "/", "..", "?", "{a,b}", ">x", ")"]
LINE = st.lists(st.sampled_from(BITS), min_size=1, max_size=6).map("".join)
TEXT = st.lists(st.sampled_from([*BITS, "\n", "\0", "\t"]), max_size=6).map("".join)
PAIRS = st.dictionaries(TEXT, TEXT, min_size=1, max_size=2)
VARIABLES = {"WHO": "expanded"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run a container's command, and return the arguments of each call to a stub."""
    folder = tmp_path_factory.mktemp("stubs")
    for name in ("ray", "python"):
        record = f"printf '%s\\0' {name} \"$@\" END-OF-CALL"
        leave_it_to_the_cli = f'case "$3" in submit|follow) exit {NEEDS_CLI};; esac'
        (folder / name).write_text(f"#!/bin/sh\n{record}\n{leave_it_to_the_cli}\n")
        (folder / name).chmod(0o755)

    def run(words):
        argv, env = [expand(word, VARIABLES) for word in words], {**VARIABLES, "PATH": str(folder)}
        done = subprocess.run(argv, env=env, cwd=folder, capture_output=True, check=True, stdin=subprocess.DEVNULL)
        assert (done.stderr, sorted(os.listdir(folder))) == (b"", ["python", "ray"])
        return [call.split("\0") for call in done.stdout.decode().split("\0END-OF-CALL\0")[:-1]]

    return run


def submitter(mode, job_id="id", session="", **fields):
    spec, problems = read_job(ray_job(mode=mode, jobId=job_id, **fields), Config())
    assert not problems
    if mode == "SidecarMode":
        return sidecar(spec, spec.ray_cluster_spec, Config(), Run(job_id, 1), workers=2)
    template = submitter_template(spec, spec.ray_cluster_spec)
    return with_script(template, spec, Config(), Run(job_id, 1), "head:8265", session, NO_AUTH)["spec"]["containers"][0]


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
@seed(1)
@settings(max_examples=40, deadline=None, database=None)
@given(job_id=LINE, session=LINE, metadata=PAIRS, variables=PAIRS, resource=TEXT)
def test_ids_metadata_and_runtime_env_reach_ray_as_text(run, mode, job_id, session, metadata, variables, resource):
    env, resources = {"env_vars": variables}, {resource: 1}
    fields = {"runtimeEnvYAML": json.dumps(env), "entrypointResources": json.dumps(resources), "metadata": metadata}
    container = submitter(mode, job_id, session, **fields)

    calls = run([*container["command"], *container["args"]])
    (submit, *follow), steps = ([call for call in calls if call[0] == name] for name in ("ray", "python"))

    flags = dict(word.split("=", 1) for word in submit if word.startswith("--") and "=" in word)
    assert flags.pop("--submission-id") == job_id
    assert {flag: json.loads(text) for flag, text in flags.items()} == {
        "--runtime-env-json": {"env_vars": variables | {"RAYOP_ATTEMPT": "1"}},
        "--metadata-json": metadata,
        "--entrypoint-resources": resources,
    }
    assert {tuple(step[-4:-1]) for step in steps} == {(job_id, "", session if mode == "K8sJobMode" else "")}
    assert [call[-2:] for call in follow] == ([["--", job_id]] if mode == "K8sJobMode" else [])
    given_env = {entry["name"]: expand(entry["value"], VARIABLES) for entry in container["env"]}
    assert given_env["RAY_JOB_SUBMISSION_ID"] == job_id


def test_start_params_are_read_by_the_shell(run):
    line = ray_start({"node-name": "$WHO", "resources": "'{\"a\": 1}'"}, head=False)
    assert run(["/bin/bash", "-c", line]) == [["ray", "start", "--node-name=expanded", '--resources={"a": 1}']]


@seed(1)
@settings(deadline=None, database=None)
@given(LINE | st.sampled_from([".", ".."]) | st.text(min_size=1))
def test_any_text_is_one_segment_of_a_url(text):
    url = URL(f"http://head/api/jobs/{segment(text)}/stop", encoded=True)
    _, api, jobs, sent, stop = url.raw_path_qs.split("/")
    assert (api, jobs, unquote(sent), stop) == ("api", "jobs", text, "stop")
    assert sent not in (".", "..")
