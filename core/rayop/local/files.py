"""Where the node keeps a pod's files, for those who read them from the host."""

from pathlib import Path

from rayop.kube.kinds import Obj


def folder_name(pod: Obj) -> str:
    metadata = pod["metadata"]
    return f"{metadata['namespace']}_{metadata['name'][:100]}_{metadata['uid'][:8]}"


def driver_logs(pod_folder: Path, job_id: str) -> list[Path]:
    """The files that Ray writes a job's output to. Its /tmp/ray is the container's own or a volume."""
    places = ("containers/*/*/tmp/ray", "volumes/*", "volumes/*/ray")
    folders = [folder for place in places for folder in sorted(pod_folder.glob(f"{place}/session_[0-9]*/logs"))]
    return [log for folder in folders for log in folder.glob("job-driver-*") if log.name == f"job-driver-{job_id}.log"]


def container_log(pod_folder: Path, status: Obj) -> Path:
    return pod_folder / "containers" / str(status["name"]) / str(status["restartCount"]) / "output.log"


def tail(path: Path, size: int) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace")
