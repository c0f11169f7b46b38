"""Measures operators side by side, each on a fresh control plane. Later ones are also shown as ratios to the first."""

import argparse
import compileall
import json
import shlex
import shutil
import statistics
import sys
from pathlib import Path

from tests.e2e.node.node import why_impossible
from tests.support import Unavailable

from rayop.errors import UserError

from .chart import Results
from .loads import LOADS as STAND_IN_LOADS
from .loads import ONLY_FOR_RAYOP, Figures
from .real_ray import NODE_LOADS

LOADS = {**NODE_LOADS, **STAND_IN_LOADS}
KUBERAY = {
    "kuberay": "kuberay-operator",
    "tuned": "kuberay-operator --reconcile-concurrency=16 --qps=2000 --burst=4000",
}


Runs = dict[str, list[Figures]]
"""By operator."""


def measure(load: str, commands: dict[str, str], times: float, count: int) -> Runs:
    """The operators take turns, so that a slow spell of the machine falls on all of them."""
    runs: Runs = {name: [] for name in commands}
    for _ in range(count):
        for name, command in commands.items():
            figures = LOADS[load](command, times)
            print(f"{load}, {name}:", ", ".join(f"{key} {n:.3f}" for key, n in figures.items()), file=sys.stderr)
            runs[name].append(figures)
    return runs


def values_of(figure: str, runs: list[Figures]) -> list[float]:
    return [figures[figure] for figures in runs if figure in figures]


def medians(runs: list[Figures]) -> Figures:
    return {figure: statistics.median(values_of(figure, runs)) for figure in runs[0]}


def table(load: str, runs: Runs) -> str:
    """Each cell has the median, the least and the most of the runs, and the median's ratio to the first operator's."""
    first, *_ = runs.values()
    lines = [f"{load:58}" + "".join(f"{name:>32}" for name in runs)]
    for figure in dict.fromkeys(figure for taken in runs.values() for figure in taken[0]):
        base = medians(first).get(figure)
        cells = [_cell(values_of(figure, taken), None if taken is first else base) for taken in runs.values()]
        lines.append(f"  {figure:56}" + "".join(f"{cell:>32}" for cell in cells))
    return "\n".join(lines)


def _cell(values: list[float], base: float | None) -> str:
    if not values:
        return ""
    median = statistics.median(values)
    spread = f" ({min(values):.2f}-{max(values):.2f})" if len(values) > 1 else ""
    ratio = f" {median / base:.2f}x" if base else ""
    return f"{median:.2f}{spread}{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:11}{load.__doc__}" for name, load in LOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "operators",
        nargs="*",
        metavar="NAME=COMMAND",
        help="default: rayop, and KubeRay, plain and tuned, if it is on PATH",
    )
    parser.add_argument("--only", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--times", type=float, default=1, help="multiply the size of the loads")
    parser.add_argument("--runs", type=int, default=1, help="show the median and the range of this many")
    parser.add_argument("--json", type=Path, help="also write the figures here, for benchmarks.chart")
    args = parser.parse_args()
    if args.times <= 0 or args.runs < 1:
        parser.error("--times and --runs must be above 0")

    commands = {}
    for pair in args.operators:
        name, _, commands[name] = pair.partition("=")
        program = next(iter(shlex.split(commands[name])), "")
        if not (shutil.which(program) or shutil.which(program, path=Path(sys.executable).parent)):
            parser.error(f"{pair!r} is not NAME=COMMAND with a command on PATH")
    if not commands:
        commands = (KUBERAY if shutil.which("kuberay-operator") else {}) | {"rayop": "rayop run"}

    # As pip does for the image. Under PYTHONDONTWRITEBYTECODE, a checkout would be compiled again at each start.
    for folder in ("core", "plugins"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)

    results: Results = {}
    for load in args.only:
        able = {name: command for name, command in commands.items() if load not in ONLY_FOR_RAYOP or "rayop" in command}
        if not able:
            continue
        if load in NODE_LOADS and (why := why_impossible()):
            print(f"{load} is left out, since the node cannot run here: {why}", file=sys.stderr)
            continue
        runs = measure(load, able, args.times, args.runs)
        print(table(load, runs), flush=True)
        results[load] = {name: medians(taken) for name, taken in runs.items()}
        if args.json:
            args.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (Unavailable, UserError) as error:
        sys.exit(str(error))
