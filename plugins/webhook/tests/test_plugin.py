"""The plugin against a receiver on the loopback, with no cluster."""

import asyncio
import json
import socket
import traceback

import pytest

import rayop_webhook
from rayop import Workload, WorkloadEvent, timestamp
from rayop.errors import UserError
from rayop.testing import Harness, ray_job, template
from rayop_webhook.settings import WebhookSettings

OUTPUT = "<!channel> *now* <https://example.com|click> & :fire:"


@pytest.fixture
def receiver(receive):
    return receive()


def post(message="", **settings):
    workload = Workload(kind="RayJob", namespace="team", name="train", uid="u", labels={}, annotations={}, pod_sets=())
    facts = {"attempt": 2, "started": 100, "ended": 190, "cause": "program_failed", "message": message}
    event = WorkloadEvent(id="u.Finished", type="Finished", workload=workload, time=190, **facts)
    asyncio.run(rayop_webhook.on_event(event, WebhookSettings.model_validate(settings)))


def test_a_jobs_life_is_posted_as_cloud_events(receiver):
    k8s = Harness(rayop_webhook, settings={"url": receiver.url})
    k8s.add(ray_job(mode="HTTPMode", labels={"project": "ranking"}))
    began, uid = timestamp(k8s.now), k8s.one("RayJob")["metadata"]["uid"]
    k8s.advance(90)
    k8s.finish()

    types = [event["type"].removeprefix("io.rayop.") for event in receiver.taken]
    assert types == ["Queued", "Admitted", "Started", "AttemptEnded", "Finished", "Accounted"]
    assert receiver.taken[-1]["data"]["resourceSeconds"] == {"succeeded": {"cpu": 3 * 90, "memory": 4 * 2**30 * 90}}
    assert receiver.content_types == {"application/cloudevents+json"}
    assert receiver.taken[-2] == {
        "specversion": "1.0",
        "id": f"{uid}.Finished",
        "source": "/apis/ray.io/v1/namespaces/default/rayjobs/job",
        "type": "io.rayop.Finished",
        "time": timestamp(k8s.now),
        "datacontenttype": "application/json",
        "data": {
            "kind": "RayJob",
            "namespace": "default",
            "name": "job",
            "uid": uid,
            "labels": {"project": "ranking"},
            "attempt": 1,
            "queued": began,
            "admitted": began,
            "started": began,
            "ended": timestamp(k8s.now),
            "cause": "succeeded",
            "resources": {"cpu": "3", "memory": "4Gi"},
        },
    }


def test_no_token_of_a_workload_is_posted(receiver):
    head = template()
    head["spec"]["containers"][0]["env"] = [{"name": "HF_TOKEN", "value": "hunter2"}]
    k8s = Harness(rayop_webhook, settings={"url": receiver.url})
    k8s.add(ray_job(head=head, annotations={"note": "hunter2"}, entrypoint="python job.py --token hunter2"))
    k8s.finish("FAILED")
    post("the token is hunter2", url=receiver.url)
    assert len(receiver.taken) == 7 and "hunter2" not in json.dumps(receiver.taken)


@pytest.mark.parametrize(("types", "posted"), [(None, ["has finished"]), (["Started"], ["has started"])])
def test_slack_gets_the_types_that_were_asked_for_or_else_only_the_end(receiver, types, posted):
    k8s = Harness(rayop_webhook, settings={"url": receiver.url, "format": "slack", "types": types})
    k8s.add(ray_job())
    k8s.finish()
    assert [each["text"].removeprefix("RayJob default/job ").partition(":")[0] for each in receiver.taken] == posted


def test_a_programs_output_stays_text_in_slack(receiver):
    post(OUTPUT, url=receiver.url, format="slack", includeMessage=True)
    (message,) = receiver.taken
    headline = "RayJob team/train has finished: program failed, after 0:01:30 (attempt 2)"
    escaped = "&lt;!channel&gt; *now* &lt;https://example.com|click&gt; &amp; :fire:"
    assert message["text"] == headline
    assert [block["text"] for block in message["blocks"]] == [
        {"type": "plain_text", "text": text, "emoji": False} for text in (headline, escaped)
    ]


def test_the_url_can_come_from_a_variable_or_a_file(receiver, monkeypatch, tmp_path):
    (tmp_path / "url").write_text(receiver.url + "\n")
    post(urlFile=str(tmp_path / "url"))
    monkeypatch.setenv("CHAT", receiver.url)
    post(urlEnv="CHAT")
    monkeypatch.setenv("RAYOP_WEBHOOK_URL", receiver.url)
    post()
    assert len(receiver.taken) == 3


def failure(**settings):
    with pytest.raises((rayop_webhook.NotTaken, ValueError)) as raised:
        post(**settings)
    assert "s3cr3t" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize("status", [302, 404, 429, 503])
def test_only_a_2xx_takes_the_event(receiver, status):
    receiver.status = status
    assert failure(url=receiver.url) == f"the receiver answered HTTP {status}"


def test_a_failure_names_its_cause_and_never_the_url(monkeypatch):
    monkeypatch.delenv("RAYOP_WEBHOOK_URL", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert "set the variable RAYOP_WEBHOOK_URL" in failure()
    monkeypatch.setenv("RAYOP_WEBHOOK_URL", "services/s3cr3t")
    assert failure() == "the variable RAYOP_WEBHOOK_URL is not an http or https URL"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot reach the receiver" in failure(url=f"http://127.0.0.1:{closed.getsockname()[1]}/s3cr3t")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"url": "services/s3cr3t"}, "url: the value is not an http or https URL"),
        ({"url": "http://127.0.0.1/s3cr3t", "urlEnv": "CHAT"}, "set only one of url, urlFile and urlEnv"),
        ({"types": ["Done"]}, "'Finished'"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(settings, named):
    with pytest.raises(UserError, match=named) as raised:
        Harness(rayop_webhook, settings=settings)
    assert "s3cr3t" not in str(raised.value)
