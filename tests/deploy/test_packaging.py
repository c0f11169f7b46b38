"""The distributions as a user gets them: built, and installed in clean environments outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from deploy.pages import copy_of_checkout
from deploy.printed import REPOSITORY, load, one
from rayop.local.plane import API_PORT
from support.plane.account import sign_up

PROJECTS = [
    Path(),
    *sorted(path.parent.relative_to(REPOSITORY) for path in REPOSITORY.glob("plugins/*/pyproject.toml")),
]
PLUGINS = {f"rayop-{project.name.replace('_', '-')}" for project in PROJECTS[1:]}
needs_uv = pytest.mark.skipif(not shutil.which("uv"), reason="uv is not on PATH")


def run(*argv, **options):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | options.pop("env", {})
    done = subprocess.run([str(word) for word in argv], env=env, text=True, capture_output=True, **options)
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_of_checkout(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def dist(checkout, tmp_path_factory):
    """Each wheel is built from its sdist, so a file that the sdist lacks is missed too."""
    folder = tmp_path_factory.mktemp("dist")
    for project in PROJECTS:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, checkout / project)
    return folder


@pytest.mark.parametrize("project", PROJECTS, ids=str)
def test_every_dependency_is_bounded_and_the_versions_agree(project):
    about = tomllib.loads((REPOSITORY / project / "pyproject.toml").read_text())
    extras = about["project"].get("optional-dependencies", {}).values()
    needs = [*about["build-system"]["requires"], *about["project"]["dependencies"], *(n for e in extras for n in e)]
    for need in map(Requirement, needs):
        assert need.name == about["project"]["name"] or {">=", "<"} <= {s.operator for s in need.specifier}, need
        assert not need.name.startswith("rayop") or version("rayop") in need.specifier, need
    assert about["project"]["version"] == version("rayop")


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS, ids=str)
def test_the_sdist_and_the_wheel_hold_every_file_of_the_package(project, checkout, dist):
    (package,) = (
        path.parent for path in (checkout / project).glob("*/py.typed" if project.name else "core/*/py.typed")
    )
    files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    (wheel,), (sdist,) = (dist.glob(f"{package.name}-*{end}") for end in (".whl", ".tar.gz"))
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    assert {name for name in shipped if ".dist-info/" not in name} == {
        str(f.relative_to(package.parent)) for f in files
    }
    assert any(name.endswith("/LICENSE") for name in shipped)
    with tarfile.open(sdist) as archive:
        assert any(name.endswith(f"{package.name}/py.typed") for name in archive.getnames())


def environment(folder):
    run("uv", "venv", "--python", sys.executable, folder / "venv")
    return folder / "venv"


def install(venv, *requirements):
    run("uv", "pip", "install", "--python", venv, *requirements, cwd=venv.parent)
    return {found["name"] for found in json.loads(run("uv", "pip", "list", "--python", venv, "--format=json"))}


def assert_runs_the_demo(venv):
    shutil.copytree(REPOSITORY / "examples/demo", venv.parent / "examples/demo")
    argv = ("local", "run", "--config", "examples/demo/config.yaml", "examples/demo/job.yaml")
    env = {"PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}"}
    assert run(venv / "bin/rayop", *argv, cwd=venv.parent, env=env).endswith("RayJob demo succeeded\n")


@pytest.mark.slow
def test_pip_brings_the_core_with_a_plugin_and_no_other_plugin_and_not_ray(dist):
    pip = (sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet", "--report=-")
    report = json.loads(run(*pip, "--find-links", dist, "rayop-volcano"))
    brought = {item["metadata"]["name"]: item["download_info"]["url"] for item in report["install"]}
    assert {name for name in brought if name.startswith("ray")} == {"rayop", "rayop-volcano"}
    assert brought["rayop"].startswith(dist.as_uri())


@needs_uv
@pytest.mark.slow
@pytest.mark.ray
def test_the_wheels_extras_bring_their_plugins_and_run_the_demo(dist, tmp_path):
    venv = environment(tmp_path)
    have = install(venv, "--find-links", dist, "rayop[volcano]")
    assert {name for name in have if name.startswith("ray")} == {"rayop", "rayop-volcano"}
    assert "podgroups" in run(venv / "bin/rayop", "manifests", "--batch-scheduler=volcano", cwd=tmp_path)
    run(venv / "bin/rayop", "new-plugin", "acme", cwd=tmp_path)
    have = install(venv, "--find-links", dist, "rayop[all]")
    assert {name for name in have if name.startswith("ray")} == {"rayop", *PLUGINS}
    install(venv, "--find-links", dist, "rayop[local]", f"ray=={version('ray')}")
    assert_runs_the_demo(venv)


@needs_uv
@pytest.mark.slow
@pytest.mark.ray
def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    source = copy_of_checkout(tmp_path)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--message=All")):
        run("git", *identity, *step, cwd=source)
    url = f"git+{source.as_uri()}"
    (tmp_path / "elsewhere").mkdir()
    venv = environment(tmp_path / "elsewhere")
    install(venv, f"rayop[local] @ {url}", f"{url}#subdirectory=plugins/volcano", f"ray=={version('ray')}")
    shutil.rmtree(source)
    assert_runs_the_demo(venv)


def carry_out_dockerfile(checkout, root, **arguments):
    """Its steps with this Python for the base image's, and `root` for `/`. Returns the instructions that remain."""
    variables, rest = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}, {}
    text = re.sub(r"(?<=[ =])/(?=src|venv)", f"{root}/", (checkout / "Dockerfile").read_text())
    for word, argument in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if word == "ARG":
            name, _, default = argument.partition("=")
            variables[name] = arguments.get(name, default.strip('"'))
        elif word == "COPY" and argument.startswith(". "):
            (source := Path(argument[2:])).mkdir(parents=True)
            for name in re.findall(r"^!(.*)", (checkout / ".dockerignore").read_text(), re.MULTILINE):
                (shutil.copytree if (checkout / name).is_dir() else shutil.copy)(checkout / name, source / name)
        elif word == "RUN":
            run("sh", "-c", argument, cwd=rest["WORKDIR"], env=variables)
        else:
            rest[word] = argument
    shutil.rmtree(root / "src")  # the last stage does not have it
    return rest


POD = """
mount -t tmpfs tmpfs /var/run
mkdir -p /var/run/secrets/kubernetes.io
cp -r {account} /var/run/secrets/kubernetes.io/serviceaccount
for place in / /tmp /var/run {root}; do mount -o remount,bind,ro "$(stat -L -c %m $place)"; done
if touch /tmp/written || touch {root}/written; then exit 9; fi
cd /
exec unshare --map-user={user} --map-group={user} env -i {env} {command} "$@"
"""


@pytest.mark.slow
@pytest.mark.plane(operator=False)
def test_the_dockerfiles_steps_give_an_operator_that_runs_as_in_a_pod(cluster, ns, tmp_path):
    source, root = copy_of_checkout(tmp_path), tmp_path / "image"
    run(sys.executable, "-m", "rayop", "new-plugin", "acme", cwd=source / "plugins")
    image = carry_out_dockerfile(source, root, EXTRA_PLUGINS="./plugins/rayop-acme")
    (site,) = root.glob("venv/lib/*/site-packages")
    have = {path.name.partition("-")[0].replace("_", "-") for path in site.glob("ray*.dist-info")}
    assert have == {"rayop", "rayop-acme", *PLUGINS}

    printed = load(run(root / "venv/bin/rayop", "manifests", "-n", ns.name, "--batch-scheduler=volcano"))
    (tmp_path / "config.yaml").write_text(one(printed, "ConfigMap")["data"]["config.yaml"])
    (account := tmp_path / "account").mkdir()
    (account / "token").write_text(sign_up(cluster, printed))
    (account / "namespace").write_text(ns.name)
    shutil.copy(cluster.folder / "certificates/ca.crt", account)
    path = image["ENV"].replace("$PATH", os.defpath)
    script = POD.format(
        account=account,
        root=root,
        user=image["USER"].partition(":")[0],
        env=f"{path} HOME=/ KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT={API_PORT}",
        command=shlex.join(json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"])),
    )
    command = shlex.join(["unshare", "--mount", "sh", "-ec", script, "pod"])
    operator = cluster.operator(f"--config={tmp_path / 'config.yaml'}", command=command, elect=True)
    ns.job()
    ns.reaches("Complete")
    assert ns.ever("PodGroup.scheduling.volcano.sh") and ns.read("Lease", "ray-operator-leader")
    assert Path(f"/proc/{operator.pid}/uid_map").read_text().split()[0] == "65532"
    assert operator.terminate() == 0
