"""How much memory an instance of Penstock holds."""

import json
import re
from contextlib import suppress
from pathlib import Path

from tools.testbed.penstock import Penstock
from tools.testbed.sandbox import Failure, run

MEGABYTE = 1_000_000


def daemon_bytes(penstock: Penstock) -> int:
    resident = re.search(r"VmRSS:\s+(\d+) kB", Path(f"/proc/{penstock.daemon.pid}/status").read_text())
    if not resident:
        raise Failure("penstockd is not running")
    return int(resident[1]) * 1024


def map_bytes(penstock: Penstock, name: str = "") -> int:
    """What the kernel reports for the map of that name, or for all that the daemon has open, which leaves out only the
    compiled policy. From Linux 6.4 it follows use."""
    # The tables that grow are not pinned themselves, so they are found among the daemon's descriptors.
    details = ""
    for path in Path(f"/proc/{penstock.daemon.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # it was closed meanwhile
            details += path.read_text()
    ids = {int(number) for number in re.findall(r"^map_id:\s+(\d+)", details, re.MULTILINE)}
    maps = json.loads(run("bpftool", "--json", "map", "show"))
    return sum(int(entry["bytes_memlock"]) for entry in maps if entry["id"] in ids and name in ("", entry["name"]))
