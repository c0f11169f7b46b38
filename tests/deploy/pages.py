"""The fenced blocks of the README and the docs. Comments on the lines just above a fence say how to treat it.

    <!-- not run: WHY -->      Commands that cannot run in a test. Their `rayop` flags are still checked.
    <!-- file: NAME -->        Write the block to that file, for the commands that follow.
    <!-- given: COMMAND -->    Run this first. A reader does not see it.
    <!-- operator: FLAGS -->   Keep `rayop run FLAGS` running during the page.
    <!-- stays up: WHY -->     A `rayop local up`. The page's other commands run on that cluster, with real Ray.
    <!-- prints: TEXT -->      On such a page: the output must have this text.

Every other `sh` block is run: those of a page in order, as one script, in a copy of the checkout."""

import re
import shlex
import shutil
import textwrap
from dataclasses import dataclass

from deploy.printed import REPOSITORY

_BLOCK = re.compile(r"^((?: *<!--[^\n]*-->\n+)*) *(`{3,})(\w*)[^\n]*\n(.*?)^ *\2$", re.MULTILINE | re.DOTALL)
_START = r"(?:^|[|;&(]|\bdo\b|\bthen\b)\s*(?:\w+=\S*\s+)*(?:\S*/)?"
_UNRUNNABLE = r"(?:docker|kind|pip3?|pipx|uvx?|git|make|curl|sudo|python3? -m pip|helm repo|rayop run|rayop local up)"


@dataclass(frozen=True)
class Block:
    where: str
    language: str
    text: str
    marks: list[tuple[str, str]]

    def marked(self, name):
        return [value for mark, value in self.marks if mark == name]

    @property
    def is_commands(self):
        return self.language in ("sh", "bash", "shell") and not self.marked("file")

    @property
    def is_run(self):
        return self.is_commands and not self.marked("not run") and not self.marked("stays up")

    @property
    def unrunnable(self):
        """The commands that would use the network, change this machine or never end."""
        return re.findall(rf"{_START}({_UNRUNNABLE})(?=\s)(?![^\n]*--help)", self.text, re.MULTILINE)

    def rayop_commands(self):
        lines = re.findall(rf"{_START}(?:kubectl )?rayop ([^|;&>)\n]*)", self.text.replace("\\\n", " "), re.MULTILINE)
        return [shlex.split(line, comments=True) for line in lines]

    def script(self):
        lines = [f"echo {shlex.quote(f'# {self.where}')} >&2", *self.marked("given")]
        for name in map(shlex.quote, self.marked("file")):
            lines.append(f'mkdir -p "$(dirname {name})"; printf %s {shlex.quote(self.text)} > {name}')
        return "\n".join([*lines, self.text if self.is_run and not self.unrunnable else ""])


@dataclass(frozen=True)
class Page:
    name: str
    blocks: list[Block]

    def script(self, ray):
        """Without `ray`, the blocks that start real Ray are left out."""
        return "\n".join(block.script() for block in self.blocks if ray or "rayop local run" not in block.text)

    def runs(self, pattern):
        return any(re.search(pattern, block.text) for block in self.blocks if block.is_run)

    def marked(self, name):
        return [block for block in self.blocks if block.marked(name)]

    @property
    def needs_cluster(self):
        return self.runs(r"\b(kubectl|helm|rayop (doctor|explain)) ")


def pages():
    found = []
    for pattern in ("*.md", "docs/**/*.md", "plugins/*/README.md", "examples/**/README.md"):
        for path in sorted(REPOSITORY.glob(pattern)):
            name, text, blocks = str(path.relative_to(REPOSITORY)), path.read_text(), []
            for match in _BLOCK.finditer(text):
                where = f"{name}:{text.count(chr(10), 0, match.start(2)) + 1}"
                marks = re.findall(r"<!-- (not run|file|given|operator|stays up|prints): *(.*?) *-->", match[1])
                blocks.append(Block(where, match[3], textwrap.dedent(match[4]), marks))
            found.append(Page(name, blocks))
    return found


def copy_of_checkout(folder):
    made = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "dist", "build")
    return shutil.copytree(REPOSITORY, folder / "checkout", ignore=made)
