"""A flood of packets from a blocked address."""

import json
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.bench.figures import Figure
from tools.bench.load import Run
from tools.bench.policies import bucket, policy, route
from tools.bench.session import Session
from tools.bench.side import DIRECT, PENSTOCK, Side
from tools.bench.traffic import REFUSED, Connection
from tools.testbed.host import APP_PORT, Host
from tools.testbed.sandbox import require, run

NOBODY = "02:00:00:00:00:01"
XDP_DROP = 1


def _checksum(data: bytes) -> bytes:
    return struct.pack("!H", -int.from_bytes(data, "big") % 0xFFFF)


def _link(host: Host) -> Any:
    return json.loads(host.run("ip", "-json", "-statistics", "link", "show", "eth0"))[0]


def _write_syn(host: Host, hardware_address: str = "") -> Path:
    addresses = socket.inet_aton(host.client_address) + socket.inet_aton(host.address)
    tcp = struct.pack("!HHIIBBH", 40000, APP_PORT, 1, 0, 5 << 4, 0x02, 65535)
    tcp += _checksum(addresses + struct.pack("!HH", socket.IPPROTO_TCP, 20) + tcp) + bytes(2)
    ip = struct.pack("!BBHHHBB", 0x45, 0, 40, 0, 0x4000, 64, socket.IPPROTO_TCP)
    ethernet = f"{hardware_address or _link(host)['address']}:{NOBODY}:08:00"
    frame = host.folder / "frame"
    frame.write_bytes(bytes.fromhex(ethernet.replace(":", "")) + ip + _checksum(ip + addresses) + addresses + tcp)
    return frame


@dataclass
class Flooded(Side):
    generator: Path = Path()
    frame: Path = Path()

    def _tcp_segments(self) -> int:
        counters = json.loads(self.host.run("nstat", "--json", "--ignore", "--noupdate", "--zeros", "TcpInSegs"))
        return int(counters["kernel"]["TcpInSegs"])

    def measure(self, seconds: int, under: Sequence[str] = ()) -> Run:
        segments, before = self._tcp_segments(), _link(self.host)["stats64"]["rx"]["packets"]
        flood = json.loads(run(*under, self.generator, "flood", self.host.name, self.frame, seconds))
        arrived = _link(self.host)["stats64"]["rx"]["packets"] - before
        require(arrived >= 0.99 * flood["packets"], f"only {arrived} of {flood['packets']} packets arrived")
        require(self._tcp_segments() == segments, "some of the flood reached TCP")
        return {"rate": arrived / flood["microseconds"] * 1e6, "packet_ns": 1000 * flood["microseconds"] / arrived}


def _host_with_penalty(session: Session) -> Host:
    penalty = '[penalty]\nafter = "10/10s"\nblock = "1h"\n'
    host = session.attach(policy(bucket(per="address", capacity=1, refill="1/h"), route(), penalty, identity="")).host
    with Connection(host, timeout=1) as connection, suppress(TimeoutError):
        for _ in range(100):
            connection.call(REFUSED.request)
    return host


def _host_with_firewall(session: Session) -> Host:
    host = session.app_host()
    host.run("nft", "--file", "-", stdin=f"""table inet filter {{
        chain input {{ type filter hook input priority 0; ip saddr {host.client_address} drop; }}
    }}\n""")
    return host


def _nanoseconds_in_xdp(side: Flooded) -> float:
    program = _link(side.host)["xdp"]["prog"]["id"]
    result = json.loads(run("bpftool", "--json", "prog", "run", "id", program, "data_in", side.frame, "repeat", 10**6))
    require(result["retval"] == XDP_DROP, "the XDP program did not drop the packet")
    return float(result["duration"])


def blocked(session: Session) -> Iterator[Figure]:
    """SYNs from a sender on the same core. The direct side's are for another machine, and end before IP."""
    def flooded(name: str, host: Host, hardware_address: str = "") -> Flooded:
        frame = _write_syn(host, hardware_address)
        return Flooded(name, host, REFUSED, limited=True, generator=session.generator, frame=frame)

    ours = flooded(PENSTOCK, _host_with_penalty(session))
    sides = [flooded(DIRECT, Host(session.cleanup), NOBODY), flooded("nftables", _host_with_firewall(session)), ours]
    result = session.compare("Blocked packets", sides)
    yield Figure("Blocked packets dropped on a veth, sender included, against nftables", result.ratios("nftables"),
                 at_least=3)

    to_rule = result.added("nftables", "packet_ns")
    in_xdp = [_nanoseconds_in_xdp(ours) for _ in to_rule]
    yield Figure("A blocked packet's time in the XDP program", in_xdp, " ns")
    yield Figure("Its time from the start of IP to an nftables input rule", to_rule, " ns")
