"""Lets the requests that a Serve has finish, before its replicas are stopped.

Serve's REST API does not show requests, and it can only stop all deployments at once, which would strand a request
that has yet to call the next one. So a Ray job asks the replicas themselves, and ends when they are all idle.

A client that keeps its connection open would send its next request to a proxy with no replicas. Serve has no call to
close connections, so the job asks the servers inside each proxy: uvicorn's, and gRPC's."""

from __future__ import annotations

import shlex

import orjson

from rayop.api import names
from rayop.kinds.service.serve.polls import DRAIN_JOB, MAX_DRAIN_SECONDS, Requests, ServeRequest
from rayop.kube.kinds import Obj, dig
from rayop.operator.polling.dashboard import Dashboard, json_object
from rayop.operator.polling.pollers.serve_details import deployments_of, objects, replicas_in

TIMEOUT = "graceful_shutdown_timeout_s"
DEFAULT_TIMEOUTS = (20, 35)
"""What Serve gives a deployment that sets none. The second is for an ingress that takes requests directly."""
BY_JOB_STATUS = {"SUCCEEDED": Requests.DONE, "STOPPED": Requests.DONE, "FAILED": Requests.UNKNOWN}

# It runs in the user's image, on any Python and Ray that rayop supports.
SCRIPT = """
import asyncio, json, sys, time
import ray

own_timeouts = json.loads(sys.argv[1])
ray.init(address="auto", namespace="serve", log_to_driver=False)
began = time.monotonic()

def has_requests(replica):
    try:
        return ray.get(ray.get_actor(replica["actor_name"]).get_num_ongoing_requests.remote(), timeout=10) > 0
    except ray.exceptions.GetTimeoutError:
        return True
    except (ValueError, ray.exceptions.RayActorError):
        return False  # it has stopped

def is_busy(deployment):
    started = [replica for replica in deployment["replicas"] if replica["state"] != "STARTING"]
    if not started:
        return deployment["status"] == "UPSCALING"  # from zero, for a request that waits
    return any(map(has_requests, started))

def serve_details():
    while True:
        try:
            return ray.get(ray.get_actor("SERVE_CONTROLLER_ACTOR").get_serve_instance_details.remote())
        except ray.exceptions.RayActorError:
            time.sleep(1)  # the controller is restarting

def any_is_busy():
    details = serve_details()
    waited = time.monotonic() - began
    return any(
        waited < own_timeouts.get(app_name, {}).get(name, float("inf")) and is_busy(deployment)
        for app_name, app in details["applications"].items()
        for name, deployment in app["deployments"].items()
    )

def await_idle():
    # A request that is queued at a proxy takes a moment to reach the replica that has come free.
    idle_looks = 0
    while idle_looks < 3:
        time.sleep(1)
        idle_looks = 0 if any_is_busy() else idle_looks + 1

def servers_of(proxy, kind):
    # With the loop of each. A proxy keeps only the tasks that run its servers.
    for task in list(vars(proxy).values()):
        if isinstance(task, asyncio.Task) and not task.done():
            server = task.get_coro().cr_frame.f_locals.get("self")
            if isinstance(server, kind):
                yield server, task.get_loop()

def tell_clients_to_reconnect(proxy):
    import grpc, uvicorn
    for server, _ in servers_of(proxy, uvicorn.Server):
        server.config.encoded_headers.append((b"connection", b"close"))
    for server, loop in servers_of(proxy, grpc.aio.Server):
        year = 365 * 24 * 3600  # the calls in flight go on, until the operator's own limit
        proxy.rayop_grpc_stop = asyncio.run_coroutine_threadsafe(server.stop(grace=year), loop)

def close_silent_connections(proxy):
    import uvicorn
    for server, _ in servers_of(proxy, uvicorn.Server):
        server.should_exit = True

def in_each_proxy(function):
    for proxy in serve_details()["proxies"].values():
        try:
            ray.get(ray.get_actor(proxy["actor_name"]).__ray_call__.remote(function), timeout=10)
        except Exception as error:  # its requests are still to be awaited
            print("cannot close the connections of", proxy.get("actor_name"), repr(error))

in_each_proxy(tell_clients_to_reconnect)
await_idle()
in_each_proxy(close_silent_connections)  # not before, since this also closes WebSockets
await_idle()
"""


async def await_requests(dashboard: Dashboard, request: ServeRequest, details: Obj) -> Requests:
    """Start the job unless this life of the head has it, and say what it has found."""
    if not any(replica.get("actor_name") for replica in replicas_in(details)):
        return Requests.REFUSED  # the job finds a replica by that name
    job_id = f"{DRAIN_JOB}-{names.digest(request.subject)}"
    status, raw = await dashboard.call(request.dashboard, "GET", f"/api/jobs/{job_id}", expected=(200, 404))
    if status == 200:
        return BY_JOB_STATUS.get(str(json_object(raw).get("status")), Requests.IN_FLIGHT)
    own_timeouts = {
        name: _own_timeouts(app, dig(app, "deployed_app_config", {})) for name, app in details["applications"].items()
    }
    entrypoint = shlex.join(["python", "-c", SCRIPT, orjson.dumps(own_timeouts).decode()])
    dashboard.require_leadership()
    body = {"submission_id": job_id, "entrypoint": entrypoint}
    status, _ = await dashboard.call(request.dashboard, "POST", "/api/jobs/", body, expected=(200, 400))
    return Requests.IN_FLIGHT if status == 200 else Requests.REFUSED


def drain_seconds(details: Obj) -> float:
    deployments = (each for app in objects(details["applications"]) for each in deployments_of(app).values())
    timeouts = (dig(each, f"deployment_config.{TIMEOUT}") for each in deployments)
    return max([MAX_DRAIN_SECONDS, *(seconds for seconds in timeouts if isinstance(seconds, int | float))])


def _own_timeouts(application: Obj, config: Obj) -> dict[str, float]:
    """By deployment, those that the user set in the application's config or in its code."""
    in_config = [entry.get("name") for entry in objects(dig(config, "deployments")) if TIMEOUT in entry]
    in_force = {name: dig(each, f"deployment_config.{TIMEOUT}") for name, each in deployments_of(application).items()}
    return {
        name: seconds
        for name, seconds in in_force.items()
        if isinstance(seconds, int | float) and (name in in_config or seconds not in DEFAULT_TIMEOUTS)
    }


def with_long_timeouts(config: str, details: Obj) -> str:
    """The config, with the longest drain as the timeout of each listed deployment that has none of its own.

    A replica stops with the timeout that it ran with, so Ray must have this before the capacity falls. A deployment
    that the config does not list is left out, since listing one can restart all its replicas."""
    body = orjson.loads(config)
    for application in objects(body.get("applications")):
        running = deployments_of(details["applications"].get(str(application.get("name", "default"))))
        for entry in objects(application.get("deployments")):
            in_force = dig(running.get(str(entry.get("name"))), f"deployment_config.{TIMEOUT}")
            if in_force in (*DEFAULT_TIMEOUTS, MAX_DRAIN_SECONDS):
                entry.setdefault(TIMEOUT, MAX_DRAIN_SECONDS)
    return orjson.dumps(body).decode()
