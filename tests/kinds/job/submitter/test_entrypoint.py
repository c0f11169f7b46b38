"""All of an entrypoint runs in Ray. A real bash runs the submitter's script, with a `ray` that runs what it is given.

That `ray` joins its words as Ray's CLI does, in the newer way or the older, and hands them to `sh` in another folder
with other variables."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.kinds.job.submitter.program import NEEDS_CLI
from rayop.local.node.environment import expand
from rayop.testing import Harness, ray_job

RAY = """\
import json, os, shlex, subprocess, sys
words, node = sys.argv[sys.argv.index("--") + 1 :], os.environ["NODE"]
flags = dict(word.split("=", 1) for word in sys.argv[: sys.argv.index("--")] if "=" in word)
command = (shlex.join if os.environ["CLI"] == "newer" else subprocess.list2cmdline)(words)
env = {"PATH": os.environ["PATH"], "HOME": "/home/ray", "ON_HEAD": "head", "ON_BOTH": "head", "RAY_AUTH_TOKEN": "t0ken"}
env |= json.loads(flags["--runtime-env-json"])["env_vars"]
done = subprocess.run(command, shell=True, cwd=node, env=env, capture_output=True, text=True)
print(json.dumps({"command": command, "code": done.returncode, "output": done.stdout}))
"""
SUBMITTER = {"HOME": "/home/submitter", "ON_BOTH": "submitter", "OUT": "submitter", "RAY_AUTH_TOKEN": "t0ken"}
SUBMITTER |= {"MINE": "mine", "AWKWARD": 'it\'s \\ $x `y` "z" &\n;', "CHAIN": "echo a && echo b", "N": "4"}
CLIS = ["newer", "older"]


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    """Returns the command that Ray got, and its exit code and output there."""
    stubs, pod, node = (tmp_path_factory.mktemp(name) for name in ("stubs", "pod", "node"))
    (node / "on-node.txt").touch()
    leave_it_to_the_cli = f'#!/bin/sh\n[ "$3" != submit ] || exit {NEEDS_CLI}\n'
    for name, text in (("ray", f"#!{sys.executable} -IS\n{RAY}"), ("python", leave_it_to_the_cli)):
        (stubs / name).write_text(text)
        (stubs / name).chmod(0o755)

    def submit(entrypoint, cli, mode="K8sJobMode"):
        harness = Harness()
        harness.add(ray_job(mode=mode, entrypoint=entrypoint, runtimeEnvYAML="env_vars: {OUT: /mnt/ckpt}"))
        container = harness.pods("submittergroup" if mode == "K8sJobMode" else "headgroup")[0]["spec"]["containers"][-1]
        env = SUBMITTER | {entry["name"]: entry["value"] for entry in container["env"] if "value" in entry}
        env |= {"PATH": f"{stubs}:/usr/bin:/bin", "NODE": str(node), "CLI": cli}
        argv = [expand(word, env) for word in container["command"] + container["args"]]
        done = subprocess.run(argv, env=env, cwd=pod, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert (done.returncode, done.stderr, os.listdir(pod)) == (0, "", [])
        return json.loads(done.stdout)  # anything that ran on the submitter would have added to it

    return submit


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize(
    ("entrypoint", "output"),
    [
        ("cd /usr && printenv OUT && echo $PWD $OUT/model", "/mnt/ckpt\n/usr /mnt/ckpt/model\n"),
        ("echo a | tr a b > out; cat out", "b\n"),
        ("# it's first\necho a\necho \\\n  $MINE # it's second\n", "a\nmine\n"),
        ("echo a&&echo 'b  c'", "a\nb  c\n"),
        ("cat <<EOF\nit's $MINE, isn't it\nEOF", "it's mine, isn't it\n"),
        ("for x in 1 2; do echo $x; done", "1\n2\n"),
        ("echo 'a|b' | cut -d '|' -f 2", "b\n"),
        ("A='x y' printenv A", "x y\n"),
        ("echo on-*.txt ~ `printenv ON_HEAD` $(printenv OUT)", "on-node.txt /home/ray head /mnt/ckpt\n"),
        # Ray's variables come first, and then the submitter's.
        ("echo $OUT/model ${ON_HEAD} $ON_BOTH $RAYOP_ATTEMPT", "/mnt/ckpt/model head head 1\n"),
        ("echo $MINE ${MINE:-no} ${UNSET:-default} $((N * 2))", "mine mine default 8\n"),
        ('printf %s "$AWKWARD"', SUBMITTER["AWKWARD"]),
        ("echo $MINE; printenv MINE || echo unexported", "mine\nunexported\n"),
        # The kubelet's expansion.
        ("echo $(MINE) '$(MINE)' $(RAYOP_ATTEMPT)", "mine mine 1\n"),
        ("$(CHAIN)", "a\nb\n"),
        # What was written to get past the submitter's shell.
        ("bash -c 'echo a && echo $OUT'", "a\n/mnt/ckpt\n"),
        ('bash -c "echo $MINE && echo \\$OUT"', "mine\n/mnt/ckpt\n"),
        ("echo $MINE '&&' echo '$OUT' \\| tr c C", "mine\n/mnt/Ckpt\n"),
        ("false \"||\" echo 'a  b'", "a  b\n"),
    ],
)
def test_it_all_runs_in_ray(submit, cli, entrypoint, output):
    ran = submit(entrypoint, cli)
    assert (ran["code"], ran["output"]) == (0, output)


def test_a_sidecar_sends_it_all_too(submit):
    assert submit("echo a && echo $OUT $MINE", "newer", "SidecarMode")["output"] == "a\n/mnt/ckpt mine\n"


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize(
    "entrypoint",
    ["true && {}", "echo $OUT\n{}\n", "{}\necho done", "{}; echo $OUT", "{} | tee log", "{} && echo $OUT"],
)
def test_whichever_command_fails_fails_the_job(submit, cli, entrypoint):
    assert submit(entrypoint.format("sh -c 'exit 7'"), cli)["code"] == 7


def test_a_syntax_error_is_the_jobs_and_not_the_submitters(submit):
    assert submit("echo 'never closed", "newer")["code"] == 2


@pytest.mark.parametrize(
    ("entrypoint", "newer", "older"),
    [
        ("echo a '|' tr a b", "a | tr a b\n", "b\n"),
        ("echo $MINE '|' tr m M", "mine | tr m M\n", "Mine\n"),
        ("echo $MINE '$OUT'", "mine $OUT\n", "mine /mnt/ckpt\n"),
        ("echo $ON_HEAD '|'", "head |\n", "head |\n"),
    ],
)
def test_quoted_syntax_means_what_that_rays_cli_makes_of_it_unless_a_variable_is_lost(submit, entrypoint, newer, older):
    assert [submit(entrypoint, cli)["output"] for cli in CLIS] == [newer, older]


def test_a_plain_command_reaches_ray_as_it_is(submit):
    assert submit("echo --rate=0.1 'a b'\n", "newer")["command"] == "echo --rate=0.1 'a b'"


def test_ray_is_not_told_the_token_nor_a_variable_that_is_not_expanded(submit):
    ran = submit("true '$MINE' && test $RAY_AUTH_TOKEN # $MINE", "newer")
    assert ran["code"] == 0 and "t0ken" not in ran["command"] and "mine" not in ran["command"]


BITS = ["a", " ", "'", '"', "\\", "$x", "${OUT}", "`id`", ";", "&", "|", "#", "*", "!", "%s", "\\x41", "é", "\n", ")"]


@seed(1)
@settings(max_examples=15, deadline=None, database=None)
@given(text=st.lists(st.sampled_from(BITS), min_size=8, max_size=20).map("".join), cli=st.sampled_from(CLIS))
def test_quoted_text_in_a_script_arrives_unchanged(submit, text, cli):
    assert submit(f"true && printf %s {shlex.quote(text)}", cli)["output"] == text
