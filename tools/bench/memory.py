"""How much memory an instance of Penstock holds."""

import json
import re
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
    """What the kernel reports for the map of that name, or for all the pinned ones. From Linux 6.4 it follows use."""
    maps = json.loads(run("bpftool", "--json", "--bpffs", "map", "show"))
    return sum(int(entry["bytes_memlock"]) for entry in maps
               if any(Path(pin).is_relative_to(penstock.pins / name) for pin in entry.get("pinned", [])))
