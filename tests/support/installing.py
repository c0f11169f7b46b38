"""Lets an operator find a plugin that is not installed."""

from pathlib import Path


def as_installed(folder: Path, name: str, source: Path) -> dict[str, str]:
    """Leave in `folder` what pip would for the package or module at `source`. Returns the variables that find it."""
    (info := folder / f"{source.stem}-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {source.stem}\nVersion: 0.1.0\n")
    (info / "entry_points.txt").write_text(f"[rayop]\n{name} = {source.stem}\n")
    if source.parent != folder:
        (folder / source.name).symlink_to(source)
    return {"PYTHONPATH": str(folder)}
