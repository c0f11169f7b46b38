"""Selectors as Kubernetes' page "Labels and Selectors" defines them."""

import pytest

from rayop import Kind

POD = {"metadata": {"labels": {"example.com/tier": "gold", "size": "4", "blank": ""}}, "status": {"reason": "a=b,c"}}
MATCHING = [
    *("", "size", "!other", "size=4", "size == 4", "size!=5", "other!=5", "blank=", "size>3", "size<5"),
    *("example.com/tier in (gold, silver),size", "other notin (a)", " size , !other "),
]
OTHERS = ["other", "!size", "size=5", "size!=4", "other=", "size>4", "blank<1", "size notin (3,4)", "size,other in (a)"]


@pytest.mark.parametrize("selector", [*MATCHING, *OTHERS])
def test_a_label_selector_matches_as_the_api_servers_does(selector):
    assert Kind("v1", "Pod", "pods", labels=selector).selects(POD) == (selector in MATCHING)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [(r"status.reason==a\=b\,c", True), ("status.phase=", True), ("status.reason!=,status.phase=Running", False)],
)
def test_a_field_selector_matches_as_the_api_servers_does(selector, matches):
    assert Kind("v1", "Pod", "pods", fields=selector).selects(POD) == matches


@pytest.mark.parametrize("selector", ["tier: gold", "tier in gold", "a=b=c", "a,,b", "a=b c", "!a=b", "a>x", "-a"])
def test_a_malformed_label_selector_is_refused_when_declared(selector):
    with pytest.raises(ValueError, match="label selector"):
        Kind("v1", "Pod", "pods", labels=selector)


@pytest.mark.parametrize("selector", ["reason", "reason in (a)", "a=b=c", "=b"])
def test_a_malformed_field_selector_is_refused_when_declared(selector):
    with pytest.raises(ValueError, match="field selector"):
        Kind.events(selector)
