"""Reads `serveConfigV2`. Only Ray judges what is in it."""

from __future__ import annotations

from dataclasses import dataclass

import orjson

from rayop.api import names
from rayop.config.yamltext import Limits, YamlError, parse_value
from rayop.kinds.cluster.render.ports import port_number

START_OPTIONS = ("proxy_location", "http_options", "grpc_options")
"""Serve reads these only when it starts, and ignores later values."""
CONTROLLER_OPTIONS = ("controller_options", "tracing_config")
"""And these. They have a digest of their own, since clusters are running whose stored digest leaves them out."""
USUAL_PORT = 8000
LOOPBACK = ("127.0.0.1", "localhost", "::1")
LIMITS = Limits(size=2 * 2**20, nodes=100_000)
"""Aliases may add about as much as the API server would store if it were written out."""


@dataclass(frozen=True)
class ServeConfig:
    json: str = ""
    """The config as it is sent. Empty if the text cannot be read."""
    error: str = ""
    """Why it cannot."""
    start_options: str = ""
    """A digest of its START_OPTIONS. Empty if it is too broken to tell."""
    controller_options: str = ""
    """The same, of its CONTROLLER_OPTIONS."""
    head_only: bool = False
    """Workers run no proxy."""
    port: int = 0
    """Where other pods reach its proxies. Zero if they cannot, or if that is not known."""


def read_serve_config(text: str) -> ServeConfig:
    try:
        config = parse_value(text, LIMITS, strict_keys=False)
        json = orjson.dumps(config).decode()
    except (YamlError, orjson.JSONEncodeError) as error:
        return ServeConfig(error=f"spec.serveConfigV2 cannot be read: {error}")
    if not isinstance(config, dict) or not config:
        return ServeConfig(error="spec.serveConfigV2 holds no Serve config: write one, with a list of `applications`")
    if not isinstance(config.get("applications"), list):
        return ServeConfig(json)
    options = {key: config[key] for key in START_OPTIONS if config.get(key) and config[key] != "EveryNode"}
    return ServeConfig(
        json,
        start_options=names.digest(options),
        controller_options=names.digest({key: config[key] for key in CONTROLLER_OPTIONS if config.get(key)}),
        head_only=options.get("proxy_location") in ("HeadOnly", "Disabled"),
        port=0 if options.get("proxy_location") == "Disabled" else _port(options.get("http_options", {})),
    )


def _port(http_options: object) -> int:
    if not isinstance(http_options, dict) or http_options.get("host") in LOOPBACK:
        return 0
    return port_number({"port": str(http_options.get("port", USUAL_PORT))}, "port", usual=0)
