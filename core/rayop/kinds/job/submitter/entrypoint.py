"""How a submitter hands all of an entrypoint to Ray, as lines of its script.

`ray job submit` takes words, and joins them into a command for Ray's `sh`. Newer releases quote every word. Older ones
only put double quotes round a word with a space, so that Ray's shell acts on a `$VAR` or an `&&` that came as a word.
A plain command is given to it as words. Anything else becomes a script for a bash in Ray, in a form that both keep."""

from __future__ import annotations

import re
import shlex
import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from rayop.kinds.cluster.render.containers import literal

PIECE = re.compile(
    r"""
      (?P<inert> \\. | '[^']*' | (?<!\S)\#[^\n]* )
    | (?P<quoted> "(?:[^"\\]|\\.)*" )
    | `[^`]*` | \$\([^()]*\)
    """,
    re.VERBOSE | re.DOTALL,
)
"""The parts of a command inside which no operator counts. The shell expands nothing in an inert one."""
ESCAPE = re.compile(r"\\.", re.DOTALL)
OPERATOR = re.compile(r"""[;&|<>()\n'"`\\]""")
"""Or a quote that is never closed, of which Ray's bash should tell."""
NEEDS_RAYS_NODE = re.compile(r"[*?\[~]|^\w+=")
"""A glob, a home directory or an assignment."""
VARIABLE = re.compile(r"\$(?:\{[#!]?)?([A-Za-z_]\w*)", re.ASCII)
KUBELET_VARIABLE = re.compile(r"\$\(([A-Za-z_]\w*)\)", re.ASCII)
ARITHMETIC = re.compile(r"\$\(\((.{0,200}?)\)\)")
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
OPERATOR_WORD = re.compile(r"\S*[;&|<>*?]\S*")

# `$1` is the entrypoint, after the kubelet has expanded it. The first command that fails must fail the job.
BEGIN_SCRIPT = "rayop_script='set -eo pipefail; '"
LEND_VARIABLES = """\
for rayop_name in {names}; do
  [ -z "${{!rayop_name+set}}" ] ||
    printf -v rayop_script '%s[ -v %s ] || %s=%q; ' "$rayop_script" "$rayop_name" "$rayop_name" "${{!rayop_name}}"
done"""
# Double quotes do not keep `\`, `$` or a backtick from Ray's shell, so a script that has one travels with escapes.
END_SCRIPT = r"""rayop_script+=$1
if [[ $rayop_script = *[\\\$\`]* ]]; then
  for rayop_char in \\ \$ \` \'; do
    printf -v rayop_code '\\x%x' "'$rayop_char"
    rayop_script=${rayop_script//"$rayop_char"/"$rayop_code"}
  done
  rayop_script="source <(printf %b '$rayop_script')"
fi"""


@dataclass(frozen=True)
class Handover:
    lines: list[str]
    """Of the submitter's script, as the kubelet must be given them."""
    argument: str | None = None
    """What that script needs as `$1`."""


def hand_over(entrypoint: str, submit: str, rays_variables: Collection[str]) -> Handover:
    """`submit` is the command up to its `--`. The job is sure to have `rays_variables`, so the submitter lends none."""
    entrypoint = entrypoint.strip()
    as_words = f"{submit} -- {entrypoint}"
    bare, live = PIECE.sub("_", entrypoint).strip(), PIECE.sub(_expanded_part, entrypoint)
    if OPERATOR.search(bare):
        # The text of a here-document is not quoted as commands are.
        return _as_script(entrypoint, submit, _variables(entrypoint if "<<" in bare else live), rays_variables)

    words = _words(entrypoint)
    if "&&" in words or "||" in words:  # quoted to get past the submitter's shell
        return _as_script(subprocess.list2cmdline(words), submit, _variables(entrypoint), rays_variables)
    if not (re.search(r"[$`]", live) or KUBELET_VARIABLE.search(entrypoint) or NEEDS_RAYS_NODE.search(bare)):
        return Handover([as_words])

    variables = _variables(live)
    script = _as_script(entrypoint, submit, variables, rays_variables)
    quotes_syntax = entrypoint.count("$") > live.count("$") or any(map(OPERATOR_WORD.fullmatch, words))
    runs_command = re.search(r"`|\$\((?!\()", KUBELET_VARIABLE.sub("", live))
    if not quotes_syntax or runs_command or not variables.isdisjoint(rays_variables):
        return script
    # Only this Ray's own joining says what a quoted `|` or `$VAR` means. So keep to it, if that empties no variable.
    needed = sorted(variables.union(KUBELET_VARIABLE.findall(live)))
    has_all = " && ".join(f"[ -v {name} ]" for name in needed) or "true"
    return Handover([f"if {has_all}; then", as_words, "else", *script.lines, "fi"], script.argument)


def _as_script(text: str, submit: str, variables: set[str], rays_variables: Collection[str]) -> Handover:
    """Where Ray's node lacks a variable that the script expands, it gets the submitter's."""
    lent = sorted(variables.difference(rays_variables))
    lend = [LEND_VARIABLES.format(names=" ".join(lent))] if lent else []
    lines = [literal(line) for line in (BEGIN_SCRIPT, *lend, END_SCRIPT)]
    return Handover([*lines, submit + literal(' -- bash -c "$rayop_script"')], text)


def _expanded_part(piece: re.Match[str]) -> str:
    return " " if piece["inert"] else ESCAPE.sub(" ", piece[0])


def _variables(text: str) -> set[str]:
    in_arithmetic = (name for expression in ARITHMETIC.findall(text) for name in NAME.findall(expression))
    return {*VARIABLE.findall(text), *in_arithmetic}


def _words(command: str) -> list[str]:
    """Of one command, without their quotes. There are none if a substitution has quotes that only bash can read."""
    uncommented = PIECE.sub(lambda piece: "" if piece[0].startswith(("#", "\\\n")) else piece[0], command)
    try:
        return shlex.split(uncommented)
    except ValueError:
        return []
