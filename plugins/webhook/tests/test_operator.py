"""The plugin under the real operator and control plane, with a receiver on the loopback of the cluster's network."""

import pytest

from support import never, until

pytestmark = pytest.mark.plane(operator=False)
LIFE = [f"io.rayop.{each}" for each in ("Queued", "Admitted", "Started", "AttemptEnded", "Finished", "Accounted")]


def test_a_jobs_end_is_delivered_once_through_kills_of_the_operator(cluster, ns, receive):
    receiver = receive(cluster.sandbox.listen("127.0.0.1"))
    operator = cluster.operator("--observers=webhook", env={"RAYOP_WEBHOOK_URL": receiver.url})

    def is_outbox_empty():
        return '"entries"' not in ns.read("RayJob", "j")["metadata"]["annotations"]["rayop.io/outbox"]

    ns.job("j", "serve", mode="HTTPMode")
    run = ns.in_ray()
    until("its start is taken", lambda: len(receiver.taken) == 3 and is_outbox_empty())

    receiver.status = 503
    ns.finish(run)
    ns.reaches("Complete")
    until("its pods go while the receiver is down", lambda: receiver.refused and not ns.pods())
    until("the failure is logged", lambda: "the receiver answered HTTP 503" in operator.log())
    operator.kill()

    receiver.status = 200
    operator.start()
    until("its end is taken", lambda: len(receiver.taken) == 6 and is_outbox_empty())
    operator.kill()
    operator.start()
    ns.delete("RayJob", "j")
    until("the new operator has seen to the job", lambda: not ns.get("RayJob", "j"))
    never("an event is repeated", lambda: len(receiver.taken) > 6, seconds=1)

    assert [event["type"] for event in receiver.taken] == LIFE
    assert receiver.refused[0] == receiver.taken[3]
    assert receiver.taken[-1]["data"]["cause"] == "succeeded"
    assert "s3cr3t" not in operator.log()
