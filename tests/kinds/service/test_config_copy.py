"""A Serve config's secrets are in its RayService's spec, in a Secret and in Ray, and nowhere else."""

import base64
import json

import pytest

from rayop.offline import Fault, address
from simulation.shop import OLD, Shop, apps

SECRET = "hf_4c1Jq7-tenant-secret"


def with_secret(version="one"):
    body = json.loads(apps(version))
    body["applications"][0]["runtime_env"] = {"env_vars": {"KEY": SECRET, "DEBUG": "1"}}
    return json.dumps(body)


def in_the_open(shop):
    others = [obj for obj in shop.server.objects.values() if obj["kind"] not in ("Secret", "RayService")]
    return json.dumps([others, shop.status, [event.message for event in shop.op.events]])


def copies(shop):
    return [json.loads(base64.b64decode(each["data"]["serveConfig"])) for each in shop.server.all("Secret")]


def loses_its_head_in_mid_upgrade(shop):
    shop.begins_upgrade(serveConfigV2=apps("two"))
    shop.op.restart()
    shop.server.remove(*shop.pods(OLD, "head"))
    shop.run(15)


def test_the_one_copy_is_a_secret_that_follows_edits_and_goes_with_its_cluster():
    applied = {"kapp.k14s.io/original": json.dumps({"spec": {"serveConfigV2": with_secret()}})}
    shop = Shop(serveConfigV2=with_secret(), annotations=applied).opens()
    assert copies(shop) == [json.loads(with_secret())]

    shop.edit(serveConfigV2=with_secret("two"))
    shop.run(10)
    assert copies(shop) == [json.loads(with_secret("two"))] and SECRET not in in_the_open(shop)

    shop.edit(suspend=True)
    shop.run(15)
    assert not copies(shop)


@pytest.mark.parametrize("fault", [None, *Fault])
@pytest.mark.parametrize("write", [0, 1])
def test_the_first_releases_copy_is_moved_to_a_secret_and_restores_a_head(fault, write):
    shop = Shop(serveConfigV2=with_secret()).opens()
    shop.begins_upgrade(serveConfigV2=apps("two"))
    cluster = shop.clusters()[shop.active]
    record = json.loads(cluster["metadata"]["annotations"]["rayop.io/service"])
    released = {key: record[key] for key in ("v", "fingerprint", "startOptions", "applied", "served")}
    annotations = {"rayop.io/service": json.dumps(released | {"serve": with_secret()})}
    shop.server.patch(address(cluster), {"metadata": {"annotations": annotations}})
    shop.server.remove(*shop.server.all("Secret"))
    shop.op.restart()
    shop.op.transport.faults[shop.op.transport.writes + write] = fault
    shop.run(10)
    assert SECRET not in in_the_open(shop) and len(shop.made("RayCluster")) == 2

    loses_its_head_in_mid_upgrade(shop)

    assert shop.answers() == {(OLD, "one")} and SECRET in json.dumps(shop.serve.on(shop.active).config)


def test_a_copy_that_someone_replaced_is_not_sent_to_ray():
    shop = Shop().opens()
    forged = {"serveConfig": base64.b64encode(apps("forged").encode()).decode()}
    shop.server.patch(address(shop.server.all("Secret")[0]), {"data": forged})

    shop.begins_upgrade(serveConfigV2=apps("two"))
    shop.run(10)

    assert shop.heard == {(OLD, "one")}


@pytest.mark.parametrize("refused", [False, True])
def test_what_ray_quotes_of_the_env_vars_is_hidden(refused):
    shop = Shop().opens()
    words = f"1 error in {{'KEY': '{SECRET}'}}, input_value={{'name': 'sh...{SECRET[-12:]}'}}"

    def respond(dashboard, method, path, body):
        if method == "PUT" and refused:
            return 400, words.encode()
        status, raw = shop.serve.respond(dashboard, method, path, body)
        if SECRET.encode() in raw:
            raw = raw.replace(b'"message":""', f'"message":"{words}"'.encode())
        return status, raw

    shop.op.dashboards = respond
    shop.op.restart()
    shop.edit(serveConfigV2=with_secret("two"))
    shop.run(20)

    assert "1 error in {'KEY': '<hidden>'}" in in_the_open(shop) and SECRET[-12:] not in in_the_open(shop)
