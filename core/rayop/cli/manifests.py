"""`rayop manifests`: what installs the operator, as YAML."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from rayop.cli import options


def _option(text: str, metavar: str, *spellings: str) -> Any:
    return typer.Option(*spellings, help=text, metavar=metavar, show_default=False)


def command(
    config: Annotated[Path | None, _option("The operator's config file.", "FILE")] = None,
    batch_scheduler: Annotated[str | None, _option("The default placement plugin.", "NAME")] = None,
    also_enabled: Annotated[str | None, _option("Other placement plugins that a workload may pick.", "A,B")] = None,
    admission: options.Admission = None,
    edit: options.Edit = None,
    watch_namespace: Annotated[str | None, _option("The namespaces to serve. Default: all.", "A,B")] = None,
    namespace: Annotated[
        str, _option("Where the operator runs. Any but rayop-system must exist.", "NAME", "--namespace", "-n")
    ] = "rayop-system",
    image: Annotated[str | None, _option("The operator's image. Default: rayop:VERSION.", "NAME")] = None,
    replicas: Annotated[int, typer.Option(min=0, metavar="N", help="One leads, and the others stand by.")] = 1,
    crds: Annotated[bool, typer.Option(help="Leave them out to keep those that the cluster has.")] = True,
    cluster_role: Annotated[
        bool, typer.Option(help="With --watch-namespace: the right to read queues, priority classes and their kin.")
    ] = True,
) -> None:
    """Print the CRDs, ServiceAccount, RBAC, config and Deployment, for `kubectl apply -f -`."""
    from importlib.metadata import version

    from rayop.config.settings import load_config
    from rayop.deploy.manifests import Install, dump, objects
    from rayop.scheduling.registry import activate

    flags = {
        **options.flags(batch_scheduler, admission, edit),
        "alsoEnabled": also_enabled,
        "watchNamespace": watch_namespace,
    }
    # This shell's variables are not the pod's, so they are left out.
    settings = load_config(config, {key: value for key, value in flags.items() if value is not None})
    image = f"rayop:{version('rayop')}" if image is None else image
    install = Install(image=image, namespace=namespace, replicas=replicas, crds=crds, cluster_role=cluster_role)
    print(dump(objects(settings, activate(settings), install)), end="")
