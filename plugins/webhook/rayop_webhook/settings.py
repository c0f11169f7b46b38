"""The plugin's section of the config file."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import AnyHttpUrl, SecretStr, ValidationError, field_validator, model_validator

from rayop import EventType, Settings


class WebhookSettings(Settings):
    url: SecretStr | None = None
    """Where to post. Whoever knows it can post there too, so prefer `urlEnv` or `urlFile`."""
    url_file: Path | None = None
    """A file that holds the URL. It is read for each event, so a mounted Secret can change."""
    url_env: str = "RAYOP_WEBHOOK_URL"
    """The environment variable that holds the URL, if neither `url` nor `urlFile` is set."""
    format: Literal["cloudevents", "slack"] = "cloudevents"
    """What to post."""
    types: list[EventType] | None = None
    """The types of event to post. Absent: all as CloudEvents, and `Finished` and `UpgradeEnded` to Slack."""
    include_message: bool = False
    """Also post each event's message, which may quote whatever the user's program printed last."""

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            _checked(url.get_secret_value(), "the value")
        return url

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.url, self.url_file, "url_env" in self.model_fields_set))) > 1:
            raise ValueError("set only one of url, urlFile and urlEnv")
        return self

    def read_url(self) -> str:
        """Only when there is something to post, since the commands read these settings where the Secret is not."""
        if self.url:
            return _checked(self.url.get_secret_value(), "url")
        if self.url_file:
            return _checked(self.url_file.read_text(), f"the text of {self.url_file}")
        if self.url_env not in os.environ:
            raise ValueError(f"there is no URL to post to: set the variable {self.url_env}, or plugins.webhook.urlFile")
        return _checked(os.environ[self.url_env], f"the variable {self.url_env}")


def _checked(text: str, source: str) -> str:
    try:
        AnyHttpUrl(text.strip())
    except ValidationError:
        raise ValueError(f"{source} is not an http or https URL") from None  # pydantic's error quotes the secret
    return text.strip()
