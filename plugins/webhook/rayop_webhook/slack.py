"""An event as a message for a Slack incoming webhook."""

import html
from datetime import timedelta
from typing import Any

from rayop import EventType, WorkloadEvent

CONTENT_TYPE = "application/json"
DEFAULT_TYPES = ("Finished", "UpgradeEnded")
MAX_MESSAGE_CHARS = 500
"""A block holds 3,000 characters, and escaping makes five of one."""
PHRASES: dict[EventType, str] = {
    "Queued": "is queued",
    "Admitted": "was admitted",
    "Started": "has started",
    "AttemptEnded": "has ended an attempt",
    "Finished": "has finished",
    "Accounted": "has freed an attempt's pods",
    "UpgradeStarted": "has started an upgrade",
    "UpgradeEnded": "has ended an upgrade",
}


def body(event: WorkloadEvent) -> dict[str, Any]:
    """Slack finds no markup, link or mention in a `plain_text` block. `text` is what a notification shows."""
    headline = _headline(event)
    paragraphs = filter(None, [headline, event.message[-MAX_MESSAGE_CHARS:].strip()])
    return {
        "text": _escaped(headline),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": _escaped(text), "emoji": False}}
            for text in paragraphs
        ],
    }


def _headline(event: WorkloadEvent) -> str:
    workload = event.workload
    headline = f"{workload.kind} {workload.namespace}/{workload.name} {PHRASES[event.type]}"
    if event.cause:
        headline += f": {event.cause.replace('_', ' ')}"
    if event.started and event.ended:
        headline += f", after {timedelta(seconds=int(event.ended - event.started))}"
    return f"{headline} (attempt {event.attempt})" if event.attempt > 1 else headline


def _escaped(text: str) -> str:
    """Slack's control characters are `&`, `<` and `>`."""
    return html.escape(text, quote=False)
