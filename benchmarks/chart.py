"""Draws one operator's figures as ratios to another's, as an SVG bar chart."""

import argparse
import json
from html import escape
from pathlib import Path

Results = dict[str, dict[str, dict[str, float]]]
"""By load, operator and figure."""

_LEFT, _UNIT, _LONGEST, _ROW, _TOP = 300, 200, 2.0, 22, 44


def svg(results: Results, operator: str, baseline: str) -> str:
    """Every figure is drawn, lost or won, but one whose baseline is 0. A bar stops at twice the baseline."""
    ratios = {
        f"{load}: {figure}": by_operator[operator][figure] / base
        for load, by_operator in results.items()
        for figure, base in by_operator[baseline].items()
        if base and figure in by_operator[operator]
    }
    width, height, even = _LEFT + _LONGEST * _UNIT + 70, _TOP + _ROW * len(ratios) + 12, _LEFT + _UNIT
    title = escape(f"{operator} as a ratio to {baseline} (shorter is better)")
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height}" font-family="sans-serif"'
        f' font-size="13" role="img"><title>{title}</title><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{width / 2:g}" y="22" text-anchor="middle" font-weight="bold">{title}</text>',
        f'<line x1="{even}" x2="{even}" y1="{_TOP - 6}" y2="{height - 8}" stroke="#999" stroke-dasharray="3"/>',
    ]
    for row, (label, ratio) in enumerate(ratios.items()):
        y, length = _TOP + row * _ROW, min(ratio, _LONGEST) * _UNIT
        colour = "#2b7bba" if ratio <= 1 else "#d9822b"
        shapes.append(
            f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{_LEFT}" y="{y}" width="{length:.1f}" height="16" fill="{colour}"/>'
            f'<text x="{_LEFT + length + 6:.1f}" y="{y + 13}">{ratio:.2f}x</text>'
        )
    return "\n".join([*shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="from `python -m benchmarks --json`")
    parser.add_argument("chart", type=Path)
    parser.add_argument("--operator", default="rayop")
    parser.add_argument("--baseline", default="kuberay")
    args = parser.parse_args()
    try:
        results: Results = json.loads(args.results.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.results}: {error}")
    for load, by_operator in results.items():
        if absent := {args.operator, args.baseline} - by_operator.keys():
            parser.error(f"{load} has figures for {', '.join(by_operator)}, and none for {', '.join(sorted(absent))}")
    args.chart.write_text(svg(results, args.operator, args.baseline))


if __name__ == "__main__":
    main()
