"""The docs' commands run, their examples are valid and their links lead somewhere. See pages.py for the marks."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from deploy.pages import copy_of_checkout, pages
from deploy.printed import REPOSITORY
from local.driver import up
from rayop import cli
from rayop.cli.run import go_style
from rayop.config.settings import Config
from rayop.kinds.cluster.validation.rules import read_cluster
from rayop.kinds.cron.validation import read_cron_job
from rayop.kinds.job.validation import read_job
from rayop.plugin.registry import activate, installed
from support import Cluster, Unavailable, ray_cluster, ray_job, template, until

PAGES = pages()
READERS = {"RayCluster": read_cluster, "RayJob": read_job, "RayCronJob": read_cron_job}


def each(holds=lambda page: True):
    return pytest.mark.parametrize("page", [pytest.param(page, id=page.name) for page in PAGES if holds(page)])


def bash(script, folder):
    path = shlex.quote(str(Path(sys.executable).parent))
    return ["bash", "-eo", "pipefail", "-c", f'export PATH={path}:"$PATH"; cd {shlex.quote(str(folder))}\n{script}']


def without_cluster(argv, folder):
    env = os.environ | {"KUBECONFIG": str(folder / "none")}  # never the developer's own
    return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, text=True, capture_output=True)


def assert_succeeded(done):
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"


@each()
def test_commands_use_real_flags_and_those_that_cannot_run_here_say_so(page):
    root = typer.main.get_command(cli.build())
    for block in (block for block in page.blocks if block.is_commands):
        assert not (block.is_run and block.unrunnable), f"{block.where}: mark it <!-- not run: WHY -->"
        for words in block.rayop_commands():
            command = root
            while words and hasattr(command, "commands") and not words[0].startswith("-"):
                assert words[0] in command.commands, f"{block.where}: there is no command {words[0]}"
                command = command.commands[words.pop(0)]
            known = {"--help", "-h", *(flag for p in command.params for flag in (*p.opts, *p.secondary_opts))}
            words = go_style(words) if command.name == "run" else words
            assert {word.partition("=")[0] for word in words if re.match(r"--?\w", word)} <= known, block.where


@each()
def test_examples_are_valid(page):
    for block in page.blocks:
        if block.language == "python":
            ast.parse(block.text, block.where)
        for obj in yaml.safe_load_all(block.text) if block.language == "yaml" else ():
            if not isinstance(obj, dict):
                continue
            if obj.get("kind") in READERS and "apiVersion" in obj and not block.marked("not run"):
                assert not READERS[obj["kind"]](obj, Config())[1], block.where
            elif is_config(obj):
                config = Config.model_validate(obj)
                if {config.batch_scheduler, *config.admission, *config.edit, *config.plugins} <= {"", *installed()}:
                    assert not activate(config).broken, block.where


def is_config(obj):
    """Helm's values share some keys with it, but their `batchScheduler` is a mapping."""
    chosen = isinstance(obj.get("batchScheduler"), str) or bool(obj.keys() & {"admission", "plugins", "alsoEnabled"})
    return obj.get("kind") == "Configuration" or (chosen and not isinstance(obj.get("batchScheduler"), dict))


@each()
def test_links_lead_somewhere(page):
    here = REPOSITORY / page.name
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", here.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = here.parent / file if file else here
        assert target.exists(), file
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^-\w ]", "", heading).replace(" ", "-") for heading in headings], file


@each(lambda page: page.runs(r"\A(?![\s\S]*rayop local run)") and not page.needs_cluster)
def test_commands_run(page, tmp_path):
    argv = bash(page.script(ray=False), copy_of_checkout(tmp_path))
    assert_succeeded(without_cluster(argv, tmp_path))


@pytest.mark.ray
@pytest.mark.slow
@each(lambda page: page.runs("rayop local run"))
def test_commands_that_start_ray_run(page, tmp_path):
    blocks = [block for block in page.blocks if block.marked("file") or "rayop local run" in block.text]
    argv = bash("\n".join(block.script() for block in blocks), copy_of_checkout(tmp_path))
    assert_succeeded(without_cluster(argv, tmp_path))


@pytest.mark.ray
@pytest.mark.slow
@each(lambda page: page.marked("stays up"))
def test_commands_run_on_the_local_cluster(page, tmp_path):
    (block,) = page.marked("stays up")
    ((_local, _up, *options),) = block.rayop_commands()
    with up(*options) as cluster:
        path = f"{Path(cluster.command[0]).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"KUBECONFIG": cluster.kubeconfig, "KUBECACHEDIR": str(tmp_path / "cache"), "PATH": path}
        argv = bash(page.script(ray=True), tmp_path)
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, text=True, capture_output=True, timeout=300)
    print(done.stdout)
    assert_succeeded(done)
    assert [text for block in page.blocks for text in block.marked("prints") if text not in done.stdout] == []


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    """The pages install and delete things everywhere, so they do not get the cluster that other tests share."""
    try:
        with Cluster(tmp_path_factory.mktemp("plane")) as cluster:
            yield cluster
    except Unavailable as why:
        pytest.skip(str(why))


def remove_finalizers(cluster, folder):
    (page,) = (page for page in PAGES if page.name == "docs/operations.md")
    (block,) = (block for block in page.blocks if "for finalizer in" in block.text)
    assert_succeeded(cluster.run(*bash(block.text, folder)))


@pytest.mark.plane
@pytest.mark.slow
@each(lambda page: page.needs_cluster and not page.marked("stays up"))
def test_commands_run_on_a_cluster(page, own_cluster, tmp_path):
    if page.runs(r"\bhelm ") and not shutil.which("helm"):
        pytest.skip("helm is not on PATH")
    try:
        for flags in (flags for block in page.blocks for flags in block.marked("operator")):
            own_cluster.operator(*shlex.split(flags))
        done = own_cluster.run(*bash(page.script(ray=False), copy_of_checkout(tmp_path)), seconds=240)
    finally:
        own_cluster.stop_operators()
        own_cluster.kubectl("delete", "raycronjobs,rayjobs,rayclusters", "--all", "-A", "--wait=false")
        remove_finalizers(own_cluster, tmp_path)
    assert_succeeded(done)


@pytest.mark.plane
@pytest.mark.slow
def test_uninstalling_keeps_crds_and_workloads_and_leaves_no_finalizer_of_ours(own_cluster, tmp_path):
    if not shutil.which("helm"):
        pytest.skip("helm is not on PATH")
    ns, crd = own_cluster.namespace(), "rayjobs.ray.io"
    ours = ["ray.io/gcs-ft-redis-cleanup-finalizer", "example.com/theirs", "rayop.io/release"]
    for obj, finalizers in ((ray_cluster(), ours), (ray_job(), ["ray.io/rayjob-finalizer"])):
        ns.create(obj | {"metadata": obj["metadata"] | {"finalizers": finalizers}})
    held = {"name": "head", "finalizers": ["rayop.io/job-tracking"]}
    ns.create({"apiVersion": "v1", "kind": "Pod", "metadata": held, "spec": template()["spec"]})
    columns = [{"op": "replace", "path": "/spec/versions/0/additionalPrinterColumns/0/name", "value": "theirs"}]
    before = ns.patch("CustomResourceDefinition", crd, columns)

    own_cluster.kubectl("delete", "crd", "raycronjobs.ray.io")

    release = ("rayop", "--namespace", ns.name)
    assert_succeeded(own_cluster.run("helm", "install", *release, REPOSITORY / "deploy/chart"))
    assert_succeeded(own_cluster.run("helm", "upgrade", *release, REPOSITORY / "deploy/chart"))
    assert own_cluster.run("helm", "get", "manifest", *release).stdout.count("kind: CustomResourceDefinition") == 1
    assert ns.read("Deployment", "rayop")
    assert_succeeded(own_cluster.run("helm", "uninstall", *release))
    remove_finalizers(own_cluster, tmp_path)

    assert not ns.list("Deployment")
    assert "deletionTimestamp" not in ns.read("CustomResourceDefinition", "raycronjobs.ray.io")["metadata"]
    assert ns.read("CustomResourceDefinition", crd)["spec"] == before["spec"]
    assert ns.read("RayCluster", "c")["metadata"]["finalizers"] == ["example.com/theirs"]
    assert "finalizers" not in ns.read("Pod", "head")["metadata"]
    ns.delete("RayJob", "j")
    until("the job is gone", lambda: not ns.list("RayJob"))
    ns.close()
