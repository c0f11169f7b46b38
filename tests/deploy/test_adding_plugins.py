"""A plugin beside the stock image: its values, its init containers, and settings that come from Secrets."""

import os
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest
import yaml

from deploy.printed import ACME, load, one, rayop, rights, third_party
from deploy.test_chart import chart, helm_template, meaning
from rayop.config.secret_settings import with_secrets
from rayop.config.settings import Config
from rayop.errors import UserError

WITH_TOKEN = ACME.replace('name="acme",', 'name="acme", settings=Mine,').replace(
    "@hookimpl",
    """from pydantic import Field, SecretStr
from rayop import Settings

class Mine(Settings):
    api_token: SecretStr = Field(min_length=8)

@hookimpl""",
    1,
)
REFERENCE = {"secretKeyRef": {"name": "rayop-acme", "key": "apiToken"}}


@pytest.fixture
def acme(tmp_path):
    """Runs `rayop` with the plugin acme, which has a secret setting, and with `config` as its config file."""
    env = os.environ | third_party(tmp_path, WITH_TOKEN)

    def run(*arguments, **config):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        return rayop(*arguments, f"--config={tmp_path / 'config.yaml'}", env=env)

    return run


def test_the_printed_values_give_the_chart_what_rayop_manifests_prints(acme):
    values = yaml.safe_load(acme("plugins", "--values=acme").stdout)
    assert values["installPlugins"]["acme"]["pip"] == "rayop-acme==1.0"
    values["installPlugins"]["other"] = {"image": "example.com/other:1"}
    made = chart(values | {"crds": {"install": False}, "metrics": {"enabled": False}, "watchNamespace": ["a"]})
    added = rights(made) - rights(chart({"watchNamespace": ["a"]}))
    assert {(namespace, resource) for namespace, resource, _ in added} == {
        ("a", "poddisruptionbudgets.policy"),
        ("", "nodes"),
    }

    flags = ["-n", "ops", "--plugin-pip=rayop-acme==1.0", "--plugin-image=example.com/other:1"]
    config = {"batchScheduler": "acme", "watchNamespace": ["a"], "plugins": {"acme": {"apiToken": REFERENCE}}}
    printed = load(acme("manifests", *flags, **config).stdout)
    for found in (made, printed):
        # Each names it for a digest of its own text, so that an older pod never reads it.
        config_map, deployment = one(found, "ConfigMap")["metadata"], one(found, "Deployment")["spec"]
        mounted = deployment["template"]["spec"]["volumes"][0]["configMap"]
        assert mounted["name"] == config_map["name"] != "rayop-config"
        mounted["name"] = config_map["name"] = "any"
        assert deployment["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert meaning(made) == meaning(printed)


def test_a_secret_that_is_written_out_is_refused_and_not_quoted(acme):
    written = {"plugins": {"acme": {"apiToken": "hunter2-hunter2"}}}
    values = yaml.safe_load(acme("plugins", "--values=acme").stdout)
    for done in (acme("manifests", **written), helm_template(values | written)):
        assert done.returncode and "plugins.acme.apiToken is a secret" in done.stderr
        assert "hunter2" not in done.stdout + done.stderr


def test_an_invalid_secret_is_not_quoted(acme):
    done = acme("plugins", batchScheduler="acme", plugins={"acme": {"apiToken": "hunter2"}})
    assert "plugins.acme: apiToken" in done.stderr and "hunter2" not in done.stderr


def test_the_operator_does_not_start_without_its_secret(acme):
    done = acme("run", "--kubeconfig=/nowhere", batchScheduler="acme", plugins={"acme": {"apiToken": REFERENCE}})
    assert "the key apiToken of the Secret rayop-acme cannot be read" in done.stderr


def test_a_reference_is_read_from_the_mounted_secret(tmp_path):
    (tmp_path / "rayop-acme").mkdir()
    (tmp_path / "rayop-acme/apiToken").write_text("hunter2\n")
    config = Config(plugins={"acme": {"apiToken": REFERENCE, "racks": {"a": 1}}})
    assert with_secrets(config, tmp_path).plugins == {"acme": {"apiToken": "hunter2", "racks": {"a": 1}}}
    assert config.plugins["acme"]["apiToken"] == REFERENCE


@pytest.mark.parametrize("fields", ["a/b", {"name": "a"}, {"name": "..", "key": "b"}, {"name": "a", "key": "b/c"}])
def test_a_malformed_reference_is_named(fields):
    with pytest.raises(UserError, match=r"plugins\.acme\.token: (write it as|.* cannot be a Secret's)"):
        with_secrets(Config(plugins={"acme": {"token": {"secretKeyRef": fields}}}))


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"installPlugins": {"a": {}}}, "installPlugins.a: set either pip or image"),
        ({"installPlugins": {"a": {"pip": "a", "image": "a"}}}, "set either pip or image"),
        ({"installPlugins": {"a": {"pip": "--pre"}}}, "pip"),
        ({"installPlugins": {"a": {"pip": "a"}}, "env": [{"name": "PYTHONPATH"}]}, "installPlugins sets PYTHONPATH"),
        ({"plugins": {"a": {"token": {"secretKeyRef": {"name": "a"}}}}}, "key"),
    ],
)
def test_the_chart_refuses_an_entry_that_cannot_work(values, says):
    done = helm_template(values)
    assert done.returncode and says in done.stderr, done.stderr


def wheel(folder, name, source="", requires=(), is_plugin=True):
    folder.mkdir(exist_ok=True)
    info, needs = f"{name}-1.0.dist-info", "".join(f"Requires-Dist: {each}\n" for each in requires)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", f"[rayop]\nacme = {name}\n" if is_plugin else "")
        archive.writestr(f"{info}/RECORD", "")


def run_installer(folder):
    """In a process of its own, since it imports what it installs."""
    (folder / "config.yaml").write_text("batchScheduler: acme")
    program = """
import sys, pathlib
from rayop.deploy.plugin_installer import check, install
folder = pathlib.Path(sys.argv[1])
install([], folder)
check(folder / "config.yaml", folder)
"""
    return subprocess.run([sys.executable, "-c", program, folder], text=True, capture_output=True)


def test_the_installer_adds_only_what_the_image_lacks(tmp_path):
    wheel(tmp_path / "image-0", "rayop_acme", f"import racks\n{ACME}", requires=["rayop", "pydantic", "racks"])
    for image in ("image-0", "image-1"):
        wheel(tmp_path / image, "racks", is_plugin=False)
    (tmp_path / "site-packages/left-by-a-failed-try").mkdir(parents=True)
    done = run_installer(tmp_path)
    assert "These plugins load: acme" in done.stdout, done.stderr
    assert {path.name.split(".")[0] for path in (tmp_path / "site-packages").iterdir()} - {"__pycache__"} == {
        "racks",
        "racks-1",
        "rayop_acme",
        "rayop_acme-1",
    }


@pytest.mark.parametrize(
    ("source", "requires", "says"),
    [(ACME, ["pydantic<2"], f"pydantic=={version('pydantic')}"), ("import racks", [], "No module named 'racks'")],
    ids=["conflict", "import"],
)
def test_the_installer_fails_on_a_plugin_that_cannot_work(tmp_path, source, requires, says):
    wheel(tmp_path / "image-0", "rayop_acme", source, requires)
    done = run_installer(tmp_path)
    assert done.returncode and says in done.stdout + done.stderr, done.stdout + done.stderr
