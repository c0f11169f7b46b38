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
    observers: Annotated[str | None, _option("The plugins that are told what happens.", "A,B")] = None,
    watch_namespace: Annotated[str | None, _option("The namespaces to serve. Default: all.", "A,B")] = None,
    namespace: Annotated[
        str, _option("Where the operator runs. Any but rayop-system must exist.", "NAME", "--namespace", "-n")
    ] = "rayop-system",
    image: Annotated[str | None, _option("The operator's image. Default: rayop:VERSION.", "NAME")] = None,
    plugin_pip: Annotated[
        list[str] | None, _option("Add a plugin to the image, as pip names it. May be repeated.", "REQUIREMENT")
    ] = None,
    plugin_image: Annotated[
        list[str] | None, _option("Add the plugin whose wheels this image holds. May be repeated.", "NAME")
    ] = None,
    replicas: Annotated[int, typer.Option(min=0, metavar="N", help="One leads, and the others stand by.")] = 1,
    crds: Annotated[bool, typer.Option(help="Print the CRDs alone. Deleting them deletes every workload.")] = False,
    create_namespace: Annotated[
        bool, typer.Option(help="Print rayop-system, with a quota that keeps workloads out of it.")
    ] = True,
    cluster_role: Annotated[
        bool, typer.Option(help="With --watch-namespace: the right to read queues, priority classes and their kin.")
    ] = True,
) -> None:
    """Print the ServiceAccount, RBAC, config and Deployment, or with --crds the CRDs, for `kubectl apply -f -`."""
    from importlib.metadata import version

    from rayop.config.settings import load_config
    from rayop.deploy.manifests import Install, dump, kept_crds, objects
    from rayop.deploy.plugin_pod import check_secrets
    from rayop.plugin.registry import activate

    if crds:
        print("# Deleting these deletes every Ray workload in the cluster.")
        print(dump(kept_crds()), end="")
        return
    flags = {
        **options.flags(batch_scheduler, admission, edit),
        "alsoEnabled": also_enabled,
        "observers": observers,
        "watchNamespace": watch_namespace,
    }
    # This shell's variables are not the pod's, so they are left out.
    settings = load_config(config, {key: value for key, value in flags.items() if value is not None})
    image = f"rayop:{version('rayop')}" if image is None else image
    install = Install(
        image=image,
        namespace=namespace,
        replicas=replicas,
        create_namespace=create_namespace,
        cluster_role=cluster_role,
        requirements=plugin_pip or (),
        plugin_images=plugin_image or (),
    )
    plugins = activate(settings)
    check_secrets(settings)
    printed = objects(settings, plugins, install)
    print("# The CRDs are apart: `rayop manifests --crds` prints them.")
    print(dump(printed), end="")
