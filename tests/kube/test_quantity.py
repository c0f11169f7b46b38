"""Quantities are exact, and are written as Kubernetes writes them."""

import random

import pytest

from rayop.kube.quantity import Quantity, Resources

CANONICAL = {"1.5": "1500m", "1.5Gi": "1536Mi", "1024Mi": "1Gi", "2000": "2k", "0.0001": "1m", "1n": "1m", "0Gi": "0"}


@pytest.mark.parametrize(("text", "canonical"), CANONICAL.items())
def test_the_text_has_no_fraction_and_the_largest_suffix(text, canonical):
    assert str(Quantity.parse(text)) == canonical


def test_spelling_does_not_change_the_amount():
    assert len({Quantity.parse(text) for text in ("1k", "1e3", 1000, 1000.0, "+1000000m", "0.9765625Ki")}) == 1


@pytest.mark.parametrize(("text", "hint"), [("4GB", "write 4Gi"), ("", "500m"), ("1e99", "larger"), (True, "500m")])
def test_a_bad_spelling_says_what_to_write(text, hint):
    with pytest.raises(ValueError, match=hint):
        Quantity.parse(text)


def test_any_amount_survives_being_written():
    draw = random.Random(1)
    for _ in range(2000):
        amount = Quantity(draw.randrange(5000) * draw.choice([1, 1000, 1024000, 10**9]), draw.random() < 0.5)
        assert Quantity.parse(str(amount)) == amount


def test_sums_are_exact_and_keep_the_family_of_their_first_term():
    total = Resources({"cpu": "0.1", "memory": "2Gi"}) * 3 + Resources({"memory": "200Mi", "nvidia.com/gpu": 0})
    assert total.as_json() == {"cpu": "300m", "memory": "6344Mi"}
