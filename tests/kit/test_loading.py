"""How plugins are found and loaded: by real entry points, in a folder on the path."""

import importlib
import json
import sys

import pytest
import yaml
from typer.testing import CliRunner

from rayop import HOOK_API
from rayop.cli import build
from rayop.config.settings import Config
from rayop.errors import UserError
from rayop.plugin.plugin import PluginError
from rayop.plugin.registry import activate
from rayop.testing import Harness, ray_cluster

SOURCE = """
from rayop import *

@hookimpl
def declare():
    return Declaration(name={name!r}, api={api}, role={role!r})

@hookimpl
{hook}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install(distribution, name, api=HOOK_API, hook="def on_submission(): pass", role="placement"):
        modules.append(module := distribution.replace("-", "_"))
        (tmp_path / f"{module}.py").write_text(SOURCE.format(name=name, api=api, hook=hook, role=role))
        (info := tmp_path / f"{module}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[rayop]\n{name} = {module}\n")
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    yield install
    for module in modules:
        sys.modules.pop(module, None)


def active(**config):
    return activate(Config.model_validate(config))


def test_a_plugin_for_another_hook_api_is_refused_for_that_and_not_for_its_hooks(install):
    install("acme-fair", "fair", api=HOOK_API + 1, hook="def a_hook_of_the_future(): pass")
    with pytest.raises(
        PluginError, match=f"fair: it was built for hook API {HOOK_API + 1}, and this rayop has {HOOK_API}"
    ):
        active(batchScheduler="fair")["fair"]


def test_a_hook_may_take_fewer_arguments_than_are_offered(install):
    install("acme-fair", "fair", hook="def add_metadata_to_pod(pod_set): return PodEdit(labels={'as': pod_set.role})")
    k8s = Harness(importlib.import_module("acme_fair"))
    k8s.add(ray_cluster())
    assert [pod["metadata"]["labels"]["as"] for pod in k8s.pods()] == ["head", "worker", "worker"]


@pytest.mark.parametrize(("hook", "words"), [("on_submission(job)", "job"), ("on_submision()", "on_submision")])
def test_an_argument_or_a_hook_that_is_not_offered_is_named(install, hook, words):
    install("acme-fair", "fair", hook=f"def {hook}: pass")
    with pytest.raises(PluginError, match=words):
        active(batchScheduler="fair")["fair"]


def test_an_error_on_import_is_called_that(install):
    install("acme-fair", "fair", hook="def on_submission(): pass\nimport acme_sdk")
    with pytest.raises(PluginError, match="fair: importing it failed: ModuleNotFoundError: No module named 'acme_sdk'"):
        active(batchScheduler="fair")["fair"]


def test_two_plugins_with_one_name_are_an_error_that_names_both_distributions(install):
    install("acme-fair", "fair")
    install("other-fair", "fair")
    with pytest.raises(UserError, match=r"acme-fair 1\.2 and other-fair 1\.2 provide a plugin named fair"):
        active(batchScheduler="fair")


def test_only_active_plugins_are_imported(install):
    for name in ("first", "second", "idle"):
        install(f"acme-{name}", name)
    assert active(batchScheduler="first", alsoEnabled=["second"]).enabled == ["first", "second"]
    assert {name for name in sys.modules if name.startswith("acme_")} == {"acme_first", "acme_second"}


def test_an_unknown_plugin_names_the_near_match_and_the_installed_ones(install):
    install("acme-fair", "fairshare")
    with pytest.raises(UserError, match=r"did you mean fairshare\?.*installed plugins are: .*fairshare"):
        active(batchScheduler="fairshar")


def printed(*arguments):
    result = CliRunner().invoke(build(), arguments)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("flags", [["--admission=second,first"], ["--admission=second", "--admission", "first"]])
def test_no_admission_plugin_on_the_command_line_is_dropped(install, flags):
    for name in ("first", "second"):
        install(f"acme-{name}", name, role="admission")
    install("acme-costs", "costs", hook="def add_metadata_to_pod(): pass", role="edit")
    objects = yaml.safe_load_all(printed("manifests", "--no-crds", "--edit=costs", *flags))
    config = next(yaml.safe_load(obj["data"]["config.yaml"]) for obj in objects if obj["kind"] == "ConfigMap")
    assert config == {"admission": ["second", "first"], "edit": ["costs"]}
    assert active(**config).active == ["costs", "second", "first"]


def test_a_plugin_under_the_wrong_key_is_told_the_right_one(install):
    install("acme-costs", "costs", hook="def add_metadata_to_pod(): pass", role="edit")
    with pytest.raises(UserError, match="admission: costs is for edit, not admission: name it under edit"):
        active(admission=["costs"])


def test_rayop_plugins_warns_of_a_hook_without_its_decorator(install):
    install("acme-fair", "fair", hook="def explain_wait(): pass\ndef on_submission(): pass")
    warning = "plugin fair: on_submission is never called, since it lacks the decorator @hookimpl"
    items = json.loads(printed("plugins", "-o", "json"))["items"]
    assert [item["warnings"] for item in items if item["name"] == "fair"] == [[warning]]
    assert warning in " ".join(printed("plugins").split())
