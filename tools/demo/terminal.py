"""Shows commands as someone would type them, and really runs them."""

import os
import re
import subprocess
from pathlib import Path

from tools.testbed.sandbox import require, scratch

# Left out of what is shown, for brevity.
DULL_HEADERS = ("Server:", "Date:", "Connection:", "Content-Length:", "Content-Type:")


class Terminal:
    def __init__(self, build: Path) -> None:
        self.variables = os.environ | {"PATH": f"{build}:{os.environ['PATH']}"}
        (scratch() / ".curlrc").write_text("silent\nshow-error\nmax-time = 30\n")

    def say(self, remark: str) -> None:
        print(f"\n# {remark}", flush=True)

    def run(self, command: str) -> str:
        result = subprocess.run(["bash", "-o", "pipefail", "-c", command], env=self.variables, cwd=scratch(), text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        require(result.returncode == 0, f"`{command}` failed: {result.stdout}")
        return result.stdout

    def print(self, command: str, output: str) -> None:
        lines = [line for line in output.splitlines() if line and not line.startswith(DULL_HEADERS)]
        print(f"$ {command}", *lines, sep="\n", flush=True)

    def show(self, command: str, *expected: str) -> str:
        """Runs and prints `command`, and fails unless its output matches each expected pattern."""
        output = self.run(command)
        self.print(command, output)
        expect(output, *expected)
        return output


def expect(output: str, *patterns: str) -> None:
    for pattern in patterns:
        require(re.search(pattern, output, re.MULTILINE), f"the output lacks {pattern!r}")


def number_after(label: str, output: str) -> int:
    expect(output, rf"{label}\d+")
    return int(re.findall(rf"{label}(\d+)", output)[0])
