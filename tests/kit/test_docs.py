"""The plugin author's pages say what the code does."""

import re
from pathlib import Path

import pytest

import rayop
from kit import hook_reference
from rayop.cli import new_plugin

REPOSITORY = Path(__file__).parents[2]


def test_the_hook_reference_is_current():
    assert hook_reference.PAGE.read_text() == hook_reference.page(), "run `python tests/kit/hook_reference.py`"


def test_the_hook_reference_has_every_public_name():
    page = hook_reference.page()
    assert [name for name in rayop.__all__ if not re.search(rf"`@?{name}[`(]", page)] == []


@pytest.mark.parametrize("page", ["writing-a-plugin.md", "plugin-recipes.md"])
def test_the_python_for_plugin_authors_is_quoted_from_tested_code(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new_plugin.command("costs", new_plugin.Role.EDIT)
    sources = [path.read_text() for path in (*REPOSITORY.glob("examples/*/*/*.py"), *tmp_path.rglob("*.py"))]
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    assert [block for block in blocks if not any(block in source for source in sources)] == []


@pytest.mark.parametrize("folder", ["volcano", "yunikorn", "scheduler_plugins", "kueue", "kai"])
def test_a_plugins_readme_has_its_labels_and_settings(folder):
    declaration = pytest.importorskip(f"rayop_{folder}").declare()
    readme = (REPOSITORY / "plugins" / folder / "README.md").read_text()
    keys = [*declaration.labels, *(field.alias for field in declaration.settings.model_fields.values())]
    assert [key for key in keys if f"`{key}`" not in readme] == []
