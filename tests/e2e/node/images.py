"""Builds the node's images with buildah: the operator from its Dockerfile, and stand-ins for the public ones.

Nothing is pulled. An image is kept in the cache under a digest of what went into it."""

import hashlib
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.releases import CHECKOUT, extract_release

from ..scaffold import build_plugin

CACHE = Path("/var/cache/rayop-e2e")
"""Not in a home folder, which the node's root could not read."""
RAY_VERSION = version("ray")

DEBIAN = "bookworm"  # its Python is the Dockerfile's 3.11
PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates,netbase,tzdata,wget,procps"
BASE = """FROM scratch
ADD root.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT []
"""
PAUSE = """FROM python:3.11
ENTRYPOINT ["sleep", "infinity"]
"""
RAY = f"""FROM python:3.11
RUN python -m venv /usr/local && /usr/local/bin/pip install 'ray[default,serve,train]=={RAY_VERSION}'
RUN useradd --create-home --uid 1000 ray
USER 1000:1000
WORKDIR /home/ray
"""
REDIS = """FROM python:3.11
RUN apt-get update && apt-get install --yes --no-install-recommends redis-server && install -d -o 999 /data
USER 999:999
WORKDIR /data
CMD ["redis-server", "--protected-mode", "no"]
"""
# So that pip in a build reaches the index as the host's does. They are mounted, and so are in no image.
HOST_FILES = ("/etc/pip.conf", "/etc/ssl/certs")


def archive(image):
    """The file that holds an image of ours."""
    return CACHE / "images" / f"{image.removeprefix('localhost/').replace(':', '_')}.tar"


def remove_outdated(wanted):
    """Delete the archives of other builds of these images."""
    current = set(map(archive, wanted))
    for path in current:
        name = path.name.partition("_")[0]
        for outdated in set(path.parent.glob(f"{name}_*")) - current:
            outdated.unlink()


def pause():
    return _stand_in("pause", PAUSE)


def ray():
    return _stand_in("ray", RAY)


def redis():
    return _stand_in("redis", REDIS)


def operator(tree=CHECKOUT):
    sources = [tree / "Dockerfile", tree / "pyproject.toml", *tree.glob("core/**/*"), *tree.glob("plugins/**/*")]
    files = sorted(path for path in sources if path.is_file() and "__pycache__" not in path.parts)
    return _build("rayop", tree, b"".join(bytes(path.relative_to(tree)) + path.read_bytes() for path in files))


def released_operator():
    with tempfile.TemporaryDirectory() as folder:
        return operator(extract_release(folder))


def plugin():
    """The plugin `racks`, from the Dockerfile that `rayop new-plugin` writes. Debian stands in for its base."""
    with tempfile.TemporaryDirectory() as parent:
        folder = build_plugin("racks", parent)
        inputs = b"".join(path.read_bytes() for path in (folder / "Dockerfile", *folder.glob("dist/*")))
        return _build("plugin", folder, inputs, "--from=python:3.11")


def _stand_in(name, dockerfile):
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(dockerfile)
        return _build(name, context, dockerfile.encode())


def _build(name, context, inputs, *options):
    image = f"localhost/{name}:{hashlib.sha256(inputs).hexdigest()[:12]}"
    target = archive(image)
    if target.exists():
        return image
    for folder in (target.parent, CACHE / "pip"):
        folder.mkdir(parents=True, exist_ok=True)
    _ensure_base()
    print(f"Building {image}", flush=True)
    volumes = [f"--volume={path}:{path}:ro" for path in HOST_FILES if Path(path).exists()]
    _bud(f"--tag={image}", f"--volume={CACHE}/pip:/root/.cache/pip", *volumes, *options, context)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    _buildah("push", "--quiet", "--disable-compression", image, f"docker-archive:{partial}:{image}")
    _buildah("rmi", image)
    _buildah("rmi", "--prune")
    partial.chmod(0o644)
    partial.replace(target)
    return image


def _ensure_base():
    """Debian's Python, under the two names that the Dockerfile starts from."""
    if "python:3.11-slim" in _buildah("images", "--format={{.Name}}:{{.Tag}}"):
        return
    print("Building the base image", flush=True)
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(BASE)
        _run("mmdebstrap", "--variant=apt", f"--include={PACKAGES}", DEBIAN, f"{context}/root.tar")
        _bud("--tag=python:3.11", "--tag=python:3.11-slim", context)


def _bud(*arguments):
    _buildah("bud", "--isolation=chroot", "--pull-never", *arguments)


def _buildah(*arguments):
    return _run(
        "buildah", f"--root={CACHE}/buildah", f"--runroot={CACHE}/buildah-run", "--storage-driver=overlay", *arguments
    )


def _run(*command):
    """In a mount namespace of its own, so that an interrupted build leaves no mount."""
    done = subprocess.run(["unshare", "--mount", *command], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-3000:]}")
    return done.stdout
