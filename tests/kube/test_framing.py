"""A watch's bytes become events, wherever the network cuts them."""

import itertools

import orjson
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rayop.kube.connection.framing import MAX_EVENT_BYTES, Framer, parse_event
from rayop.kube.errors import ApiError

quick = settings(deadline=None, database=None)
KEYS = st.sampled_from(["type", "object", "metadata", "resourceVersion", "code"])
JSON = st.recursive(
    st.sampled_from([None, 1, 1.5, "7", "x", "ERROR", "ADDED", []]), lambda inner: st.dictionaries(KEYS, inner)
)


@seed(1)
@quick
@given(st.lists(st.text(), max_size=5), st.lists(st.integers(0, 400)), st.sampled_from([b"\n", b"\r\n", b"\n\n"]))
def test_events_are_the_same_wherever_the_stream_is_cut(notes, cuts, ending):
    objects = [{"metadata": {"resourceVersion": str(n)}, "note": note} for n, note in enumerate(notes)]
    stream = b"".join(orjson.dumps({"type": "ADDED", "object": obj}) + ending for obj in objects) + b'{"type":"AD'
    framer, chunks = Framer(), [stream[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    events = [parse_event(line) for chunk in chunks for line in framer.feed(chunk)]
    assert events == [("ADDED", obj, n) for n, obj in enumerate(objects)]


@seed(1)
@quick
@given(st.binary() | st.builds(lambda kind, obj: orjson.dumps({"type": kind, "object": obj}), JSON, JSON))
def test_any_line_is_an_event_or_an_api_error(line):
    try:
        _, obj, version = parse_event(line)
    except ApiError as error:
        assert error.message
    else:
        assert int(obj["metadata"]["resourceVersion"]) == version


def test_an_error_event_raises_with_its_code():
    with pytest.raises(ApiError, match="too old") as raised:
        parse_event(b'{"type": "ERROR", "object": {"code": 410, "message": "too old"}}')
    assert raised.value.status == 410


def test_a_line_with_no_end_is_given_up():
    framer = Framer()
    assert framer.feed(b"x" * MAX_EVENT_BYTES) == []
    with pytest.raises(ApiError, match="longer than"):
        framer.feed(b"x")
