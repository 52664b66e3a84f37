"""Run the code on a page of the manual, in order, in the current folder: python page.py PAGE [--gpu]

docs/architecture.md says how a page marks its blocks. This file needs only the standard library, so that it
can also try an installed kernspec.
"""

import contextlib
import io
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MARKS = ("", "fails", "needs-gpu", "not-run")
RUN = ("python", "sh")
SHOWN = ("cpp", "cuda", "dockerfile", "text", "yaml")
_BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>[\w-]+)(?:: .+?)? -->\n)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?",
    re.MULTILINE,
)
_FILE_NAME = re.compile(r"(?:#|//) ([\w/]+(?:\.\w+)+)\n")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


class PageError(Exception):
    pass


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    mark: str
    language: str
    code: str
    output: str

    @property
    def file(self):
        named = _FILE_NAME.match(self.code)
        return named and Path(named[1])

    @property
    def runs(self):
        return self.language not in SHOWN and self.mark != "not-run" and not self.file

    def error(self, message):
        return PageError(f"{self.page}:{self.line}: {message}")


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in _BLOCK.finditer(text):
        yield Block(page, text.count("\n", 0, found.start("code")), **found.groupdict(""))


def run(page, gpu=False):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        if block.mark not in MARKS or block.language not in RUN + SHOWN:
            raise block.error(f"a block's language is one of {RUN + SHOWN}, and its mark one of {MARKS}")
        if block.file:
            block.file.parent.mkdir(parents=True, exist_ok=True)
            block.file.write_text(block.code, encoding="utf-8")
        elif block.runs and (gpu or block.mark != "needs-gpu"):
            printed = _shell(block) if block.language == "sh" else _python(block, names)
            _compare(block, printed)


def _shell(block):
    command = ["bash", "-euo", "pipefail", "-c", block.code]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != (1 if block.mark == "fails" else 0):
        raise block.error(f"exit status {done.returncode}\n{done.stdout}")
    return done.stdout


def _python(block, names):
    # Padded, so that a traceback has the page's line numbers.
    code = compile("\n" * block.line + block.code, str(block.page), "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def _compare(block, printed):
    """Numbers and spacing may differ, since times and drawn values do."""

    def words(text):
        return " ".join(_NUMBER.sub("0", text).split())

    for line in block.output.splitlines():
        if words(line) not in words(printed):
            raise block.error(f"the page shows {line!r}, but the output is\n{printed}")


if __name__ == "__main__":
    sys.path[0] = ""  # import from the current folder, as a reader's own session does
    run(Path(sys.argv[1]), gpu="--gpu" in sys.argv[2:])
