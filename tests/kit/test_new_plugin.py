"""`rayop new-plugin` writes a distribution that works as made."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rayop.cli.new_plugin import command
from rayop.errors import UserError
from rayop.testing import ray_job, template

REPOSITORY = Path(__file__).parents[2]


def run(*argv, cwd, **options):
    done = subprocess.run(
        [*map(str, argv)], cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("flags", "choice"),
    [
        ([], "batchScheduler: fair-share"),
        (["--role=admission"], "admission: [fair-share]"),
        (["--role=edit"], "edit: [fair-share]"),
    ],
)
def test_it_writes_a_distribution_whose_tests_pass(tmp_path, flags, choice):
    assert choice in run(sys.executable, "-m", "rayop", "new-plugin", "fair-share", *flags, cwd=tmp_path)
    folder = tmp_path / "rayop-fair-share"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["name"] == "rayop-fair-share"
    assert project["entry-points"] == {"rayop": {"fair-share": "rayop_fair_share"}}
    assert (folder / "rayop_fair_share/py.typed").exists()
    summary = run(sys.executable, "-m", "pytest", "-q", cwd=folder).splitlines()[-1]
    assert " passed" in summary
    assert "skipped" not in summary


@pytest.mark.parametrize("name", ["", "Fair", "../up", "a b", "9lives", "a--b", "a-", "a\n", "x" * 64, "default"])
def test_a_name_that_cannot_serve_is_refused_and_nothing_is_written(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="name"):
        command(name)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_exists_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rayop-fair").mkdir()
    (mine := tmp_path / "rayop-fair/README.md").write_text("mine")
    with pytest.raises(UserError, match="rayop-fair already exists"):
        command("fair")
    assert (list(mine.parent.iterdir()), mine.read_text()) == ([mine], "mine")


@pytest.mark.slow
@pytest.mark.ray
def test_installed_in_a_clean_environment_and_chosen_in_the_config_it_labels_a_real_jobs_pods(tmp_path):
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    here, programs = {"cwd": tmp_path, "env": clean}, tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv", **here)
    run(programs / "pip", "install", f"{REPOSITORY}[local]", **here)
    run(programs / "rayop", "new-plugin", "fair", **here)
    run(programs / "pip", "install", "./rayop-fair", **here)
    (tmp_path / "config.yaml").write_text("batchScheduler: fair\nplugins: {fair: {defaultQueue: research}}\n")
    head = template(memory="2Gi")
    head["spec"]["containers"][0]["env"] = [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['fair/{label}']"}}}
        for name, label in (("QUEUE", "queue"), ("SIZE", "gang-size"))
    ]
    # Over HTTP, since a submitter's shell would expand the variables first.
    job = ray_job(head=head, groups=[], mode="HTTPMode", entrypoint='echo "queue $QUEUE, gang of $SIZE"')
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    output = run(programs / "rayop", "local", "run", "--timeout=300", "--config=config.yaml", "job.yaml", **here)
    assert "queue research, gang of 1" in output
