"""Measures operators side by side, each on a fresh control plane. Later ones are also shown as ratios to the first."""

import argparse
import json
import shlex
import shutil
import statistics
import sys
from pathlib import Path

from tests.rig import Unavailable

from rayop.errors import UserError

from .chart import Results
from .loads import LOADS, ONLY_FOR_RAYOP, Figures

KUBERAY = {
    "kuberay": "kuberay-operator",
    "tuned": "kuberay-operator --reconcile-concurrency=16 --qps=2000 --burst=4000",
}


def measure(load: str, commands: dict[str, str], times: float, runs: int) -> dict[str, Figures]:
    """The operators take turns, so that a slow spell of the machine falls on all of them."""

    def run(name: str) -> Figures:
        figures = LOADS[load](commands[name], times)
        print(f"{load}, {name}:", ", ".join(f"{key} {value:.3f}" for key, value in figures.items()), file=sys.stderr)
        return figures

    rounds = [{name: run(name) for name in commands} for _ in range(runs)]
    return {
        name: {
            figure: statistics.median(taken[name][figure] for taken in rounds if figure in taken[name])
            for figure in rounds[0][name]
        }
        for name in commands
    }


def table(load: str, by_operator: dict[str, Figures]) -> str:
    first, *_ = by_operator.values()
    lines = [f"{load:26}" + "".join(f"{name:>20}" for name in by_operator)]
    for figure, base in first.items():
        cells = []
        for figures in by_operator.values():
            value = figures.get(figure, float("nan"))
            cells.append(f"{value:.2f}" + (f" ({value / base:.2f}x)" if base and figures is not first else ""))
        lines.append(f"  {figure:24}" + "".join(f"{cell:>20}" for cell in cells))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:10}{load.__doc__}" for name, load in LOADS.items()),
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
    parser.add_argument("--runs", type=int, default=1, help="show the median of this many")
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

    results: Results = {}
    for load in args.only:
        able = {name: command for name, command in commands.items() if load not in ONLY_FOR_RAYOP or "rayop" in command}
        if not able:
            continue
        results[load] = measure(load, able, args.times, args.runs)
        print(table(load, results[load]), flush=True)
        if args.json:
            args.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (Unavailable, UserError) as error:
        sys.exit(str(error))
