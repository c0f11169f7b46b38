"""`rayop usage`: its figures, and that a user's text stays text."""

import csv
import io
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from diagnose.offline_snapshot import snapshot_of
from rayop import cli
from rayop.cli.options import selects
from rayop.diagnose.top.queues import describe_queues
from rayop.diagnose.top.report import build_report as top_report
from rayop.diagnose.top.report import ordered_rows
from rayop.diagnose.usage.page import page
from rayop.diagnose.usage.report import build_report
from rayop.diagnose.usage.tables import account_line, cells, headers, write_csv
from rayop.errors import UserError
from rayop.testing import Harness, group, ray_cluster, ray_job, template
from simulation.shop import Shop
from support.usage import GPU, USAGE

HOUR = 3600


@pytest.fixture(scope="module")
def harness():
    """Four hours. Each workload has 2 GPUs."""
    harness, groups = Harness(), [group(template=template(gpus=1))]
    harness.add(
        ray_job("retried", groups=groups, backoffLimit=1, labels={"team": "vision"}),
        ray_job("kept", groups=groups, shutdownAfterJobFinishes=False, labels={"team": "speech"}),
        ray_cluster("notebook", groups=groups),
    )
    harness.advance(HOUR)
    harness.finish("FAILED", "retried")
    harness.finish(job="kept")
    harness.advance(2 * HOUR)
    harness.finish(job="retried")
    harness.advance(HOUR)
    return harness


def report(harness, hours=24, by="workload", selector="", resource=""):
    return build_report(snapshot_of(harness), hours * HOUR, by, selects(selector), resource)


def gpu_hours(group):
    return {use: amounts[GPU] / HOUR for use, amounts in group.held.items() if amounts.get(GPU)}


def test_the_table_has_the_split_and_the_useful_share(harness):
    usage = report(harness, by="label=team")
    assert [headers(usage), *(cells(usage, group) for group in (*usage.groups, usage.total))] == [
        ["team", "workloads", "GPU hours", "useful", "succeeded", "running", "failed", "idle", "queued"],
        ["(none)", "1", "8.00", "100%", "-", "8.00", "-", "-", "0s"],
        ["speech", "1", "8.00", "25%", "2.00", "-", "-", "6.00", "0s"],
        ["vision", "1", "6.00", "67%", "4.00", "-", "2.00", "-", "0s"],
        ["total", "3", "22.0", "64%", "6.00", "8.00", "2.00", "6.00", "0s"],
    ]


def test_the_largest_waste_comes_first_with_its_remedy(harness):
    kept, failed = report(harness).wastes
    assert (kept.workload, kept.hours, failed.use, failed.hours) == ("default/rayjob/kept", 6, "failed", 2)
    assert "shutdownAfterJobFinishes" in kept.advice


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        (0.5, {"running": 1, "idle": 1}),
        (2, {"running": 4, "idle": 4, "succeeded": 2}),
        (3.5, {"running": 7, "idle": 6, "succeeded": 5, "failed": 1}),
    ],
)
def test_only_what_falls_in_the_period_counts(harness, hours, expected):
    assert gpu_hours(report(harness, hours).total) == expected


def test_another_resource_can_be_chosen(harness):
    usage = report(harness, selector="!team", resource="memory")
    assert (headers(usage)[2], cells(usage, usage.total)[2]) == ("memory GiB hours", "16.0")


def test_usage_and_top_take_a_selector(harness):
    assert [each.name for each in report(harness, selector="team in (vision, x)").workloads] == ["retried"]
    snapshot = snapshot_of(harness)
    described = describe_queues(snapshot)
    top = top_report(snapshot, described, ordered_rows(snapshot, described), selects("team=speech"))
    assert [each.name for each in top.workloads] == ["kept"]


def test_explain_has_the_account_in_a_line(harness):
    line = account_line(snapshot_of(harness), harness.one("RayJob", "retried"))
    assert line == "6.00 GPU hours (67% succeeded, 33% failed), after 0s in the queue"


def test_a_services_cluster_goes_by_its_service():
    shop = Shop()
    shop.run(30)
    (workload,) = report(shop.driver).workloads
    assert workload.kind == "RayService" and workload.held["running"]["cpu"] > 0


@pytest.mark.parametrize("ledger", [None, "x {", 'x {"of":"UID","at":1e99,"holding":{"cpu":"lots"}}'])
def test_it_says_what_it_cannot_see(ledger):
    harness = Harness()
    harness.add(ray_job())
    harness.advance(10)
    harness.finish()
    job = harness.one("RayJob")
    harness.patch(job, {"metadata": {"annotations": {USAGE: ledger and ledger.replace("UID", job["metadata"]["uid"])}}})
    usage = report(harness)
    assert usage.workloads == [] and "deleted" in usage.notes[0] and "1 finished job has no account" in usage.notes[1]


@pytest.mark.parametrize(
    "fields",
    [
        '"holding":{"cpu":"lots"}',
        '"accounts":[{"attempt":1,"placed":1,"last":' + "9" * 400 + "}]",
        '"accounts":[{"attempt":1,"held":{"idle":{"cpu":1.7e308},"failed":{"cpu":1.7e308}}}]',
        '"accounts":[{"attempt":1,"held":{"idle":{"cpu":-5}}}]',
    ],
)
def test_a_ledger_that_no_operator_could_have_written_counts_as_none(fields):
    harness = Harness()
    harness.add(ray_cluster())
    harness.advance(10)
    cluster = harness.one("RayCluster")
    text = f'x {{"of":"{cluster["metadata"]["uid"]}","at":{int(harness.now)},{fields}}}'
    harness._server.put({**cluster, "metadata": {**cluster["metadata"], "annotations": {USAGE: text}}})
    assert report(harness).total.held["running"]["cpu"] == 30


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    ("text", "in_csv"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ('-2,"x"', '\'-2,"x"'),
        ("<u><script>alert(1)</script>", "<u><script>alert(1)</script>"),
        ("\t=1\x1b[2J", "\\t=1\\x1b[2J"),
    ],
)
def test_a_users_text_stays_text(text, in_csv):
    harness = Harness()
    harness.add(ray_cluster(groups=[]))
    harness.advance(HOUR)
    harness.patch(harness.one("RayCluster"), {"metadata": {"labels": {"team": text}}})
    usage = report(harness, by="label=team")
    write_csv(usage, file := io.StringIO())
    cpu, memory = csv.DictReader(io.StringIO(file.getvalue()))
    assert (cpu["label=team"], float(cpu["running"]), float(memory["total"])) == (in_csv, 1, 2)
    parsed = Tags(page(usage))
    assert in_csv.removeprefix("'") in parsed.texts and not parsed.names & {"u", "script", "link", "img"}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["usage", "--since", "7"], "--since is '7'"),
        (["usage", "--by", "team"], "label=KEY"),
        (["usage", "--by", "label="], "label=KEY"),
        (["usage", "--by", "label=a=b"], "label=KEY"),
        (["usage", "-l", "a===b"], "the label selector"),
        (["top", "-l", "a b"], "the label selector"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_listed(flags, named, tmp_path):
    error = CliRunner().invoke(cli.build(), [*flags, "--kubeconfig", str(tmp_path / "absent")]).exception
    assert isinstance(error, UserError) and named in str(error)
