"""An observer that posts each event to a URL, as a CloudEvent or as a Slack message."""

import dataclasses
from typing import Any

from rayop import Declaration, WorkloadEvent, hookimpl
from rayop_webhook import cloud_events, slack
from rayop_webhook.settings import WebhookSettings


class NotTaken(Exception):
    """The receiver did not take the event. The text goes to the operator's log, so it never holds the URL."""


@hookimpl
def declare() -> Declaration:
    return Declaration(name="webhook", api=1, role="observer", settings=WebhookSettings)


@hookimpl
async def on_event(event: WorkloadEvent, settings: WebhookSettings) -> None:
    if not _is_wanted(event, settings):
        return
    if not settings.include_message:
        event = dataclasses.replace(event, message="")
    if settings.format == "slack":
        await _post(settings.read_url(), slack.CONTENT_TYPE, slack.body(event))
    else:
        await _post(settings.read_url(), cloud_events.CONTENT_TYPE, cloud_events.body(event))


def _is_wanted(event: WorkloadEvent, settings: WebhookSettings) -> bool:
    if settings.types is not None:
        return event.type in settings.types
    return settings.format != "slack" or event.type in slack.DEFAULT_TYPES


async def _post(url: str, content_type: str, body: dict[str, Any]) -> None:
    """A redirect is not followed: it would turn the POST into a GET, whose success would lose the event."""
    import aiohttp  # here, since every command loads each installed plugin

    try:
        async with (
            aiohttp.ClientSession(trust_env=True) as session,
            session.post(url, json=body, headers={"Content-Type": content_type}, allow_redirects=False) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, ValueError) as error:  # the text of either may quote the URL
        raise NotTaken(f"cannot reach the receiver ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise NotTaken(f"the receiver answered HTTP {status}")
