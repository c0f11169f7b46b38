"""Manifests and config files, however they were saved."""

import io
import json

import pytest

from rayop.config.documents import read, read_one
from rayop.config.yamltext import DEFAULT_LIMITS
from rayop.errors import UserError

TEXT = """\
apiVersion: ray.io/v1
kind: RayJob
spec:
  entrypoint: |
    echo é
  workerGroupSpecs:
  - &small
    groupName: a
    replicas: 1
  - <<: *small
    groupName: b
"""
SPEC = {"entrypoint": "echo é\n", "workerGroupSpecs": [{"groupName": name, "replicas": 1} for name in "ab"]}
JOB = {"apiVersion": "ray.io/v1", "kind": "RayJob", "spec": SPEC}


def listed(*items, kind="List"):
    return {"apiVersion": "ray.io/v1", "kind": kind, "items": list(items)}


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content, name="job.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", [TEXT, json.dumps(JOB, indent="\t")], ids=["yaml", "json"])
def test_encoding_and_line_ends_change_nothing(save, text, newline, encoding):
    assert [each.data for each in read([save(text.replace("\n", newline).encode(encoding))])] == [JOB]


TWO_JOBS = {
    "documents": f"# top\n---\n{TEXT}---\n---\n# empty\n---\n{TEXT}...\n",
    "joined with marks": f"\ufeff{TEXT}---\n\ufeff{TEXT}",
    "joined json": json.dumps(JOB) * 2,
    "json documents": f"---\n{json.dumps(JOB)}\n---\n{json.dumps(JOB)}",
    "list": json.dumps(listed(JOB, listed(JOB), listed())),
    "typed list": json.dumps(listed(JOB, {"spec": SPEC}, kind="RayJobList")),
}


@pytest.mark.parametrize("name", TWO_JOBS)
def test_a_file_may_hold_several_objects(save, name):
    assert [each.data for each in read([save(TWO_JOBS[name])])] == [JOB, JOB]


def test_a_kind_that_only_ends_in_list_is_an_object(save):
    assert read([save("apiVersion: a/v1\nkind: AllowList")])[0].data["kind"] == "AllowList"


def test_a_directory_gives_its_own_manifests_in_order(save):
    for name in ("d/c.yml", "d/a.yaml", "d/b.json", "d/notes.txt", "d/deeper/e.yaml"):
        save(json.dumps(JOB), name)
    assert [each.source for each in read(["d"])] == ["d/a.yaml", "d/b.json", "d/c.yml"]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    assert [(each.data, each.where("kind")) for each in read(["-"])] == [(JOB, "<stdin>:2")]


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ((), 1),
        (("spec",), 3),
        (("spec", "absent", 0), 3),
        (("kind", "deeper"), 2),
        (("spec", "workerGroupSpecs", 0, "replicas"), 9),
        (("spec", "workerGroupSpecs", 1), 10),
        (("spec", "workerGroupSpecs", 1, "groupName"), 11),
        (("spec", "workerGroupSpecs", 1, "replicas"), 9),
        (("spec", "workerGroupSpecs", 2), 6),
    ],
)
def test_where_gives_the_line_of_the_nearest_field(save, path, line):
    first, second = read([save(f"{TEXT}---\n{TEXT}")])
    assert (first.where(*path), second.where(*path)) == (f"job.yaml:{line}", f"job.yaml:{line + 12}")


def test_where_gives_the_first_line_of_a_json_document(save):
    first, second = read([save(f"\n{json.dumps(JOB)}\n\n{json.dumps(JOB, indent=1)}")])
    assert (first.where("spec", "entrypoint"), second.where("spec", "entrypoint")) == ("job.yaml:2", "job.yaml:4")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("apiVersion: v1", "job.yaml:1: kind: is missing"),
        ("kind: A\napiVersion: 1", "job.yaml:2: apiVersion: is missing, or is not text"),
        ("apiVersion: v1\nkind: List\nitems:\n- kind: A", "job.yaml:4: items[0].apiVersion: is missing"),
        ("apiVersion: v1\nkind: List\nitems: {a: 1}", "job.yaml:3: items: this is not a list"),
        ("- a", "job.yaml:1: this is not a Kubernetes object"),
        (TEXT + "kind: Pod", "job.yaml:12: kind: duplicate key, first set on line 2"),
        (TEXT + "---\nb: *small", "job.yaml:13: b: unknown alias"),
        (TEXT.encode("latin-1"), "job.yaml: cannot be parsed: unacceptable character"),
        (json.dumps(JOB, ensure_ascii=False).encode("latin-1"), "job.yaml: cannot be parsed: 'utf-8' codec"),
        (b"\x7fELF\x02\x01\x01\x00", "job.yaml: cannot be parsed: unacceptable character #x007f"),
        (f'{json.dumps(JOB)}\n{{"a":\n1 "b": 2}}', "job.yaml:3: not valid JSON"),
        ("{apiVersion: v1, kind: A}", "job.yaml:1: not valid JSON"),
        ('{"a":' * 100_000, "job.yaml: cannot be parsed"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_a_bad_manifest_is_named_by_file_line_and_field(save, content, message):
    with pytest.raises(UserError) as caught:
        read([save(content)])
    assert str(caught.value).startswith(message)


@pytest.mark.parametrize(
    ("path", "message"),
    [("gone.yaml", "gone.yaml: cannot be read: No such file"), ("d", "d: the directory has no"), ("", "name is empty")],
)
def test_a_path_with_nothing_to_read_is_refused(save, path, message):
    save("", "d/notes.txt")
    with pytest.raises(UserError, match=message):
        read([path])


def test_a_file_past_the_size_limit_is_refused(save):
    with open(save(""), "wb") as file:
        file.truncate(DEFAULT_LIMITS.size + 1)
    with pytest.raises(UserError, match="larger than the limit"):
        read(["job.yaml"])


@pytest.mark.parametrize(("text", "data"), [("", {}), ("# none\n---\n", {}), ("---\na: on\n---\n", {"a": True})])
def test_a_config_file_is_one_mapping_or_empty(save, text, data):
    config = read_one(save(text))
    assert (config.data, config.where("a")) == (data, "job.yaml:2" if data else "job.yaml:1")


@pytest.mark.parametrize(("text", "message"), [("a: 1\n---\nb: 1", ":3: a second document"), ("a=1", "not a mapping")])
def test_any_other_config_file_is_refused(save, text, message):
    with pytest.raises(UserError, match=message):
        read_one(save(text))
