"""Floods: of refusals while an operator watches, and of packets from a blocked address."""

import json
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.bench import policies
from tools.bench.figures import Figure
from tools.bench.load import Run
from tools.bench.policies import policy, route
from tools.bench.session import Session
from tools.bench.side import PENSTOCK, Side
from tools.bench.traffic import REFUSED, Connection
from tools.testbed.host import APP_PORT, Host
from tools.testbed.sandbox import require, run

METRICS_ADDRESS = "127.0.0.1:9464"


@dataclass
class Watched(Side):
    def generate(self, seconds: int, under: Sequence[str]) -> Run:
        follower = self.host.start(*self.instance.control, "events")
        # One curl scrapes once a second, so that the cost of starting it is not counted each time.
        scraper = self.host.start("curl", "--silent", "--no-buffer", "--rate", "1/s",
                                  f"http://{METRICS_ADDRESS}/metrics?[0-{seconds + 1}]")
        result = super().generate(seconds, under)
        follower.kill()
        scraper.kill()
        require("penstock_requests_total" in scraper.output(), "no metrics were scraped")
        require("acme" in follower.output(), "no event was followed")
        return result


def watched(session: Session) -> Iterator[Figure]:
    """Refusals with `penstock events` and a scrape each second, on the same core."""
    with_metrics = policy(policies.EMPTY_BUCKET, route(), f'[metrics]\nlisten = "{METRICS_ADDRESS}"\n')
    penstock = session.attach(with_metrics)
    sides = [Side.of("alone", penstock, REFUSED), Watched.of("watched", penstock, REFUSED)]
    title = "Refusals with metrics scraped and events followed, against without"
    yield session.compare(title, sides, seconds=2 * session.seconds).second_against_first(at_least=0.95)


def _checksum(data: bytes) -> bytes:
    return struct.pack("!H", -int.from_bytes(data, "big") % 0xFFFF)


def _link(host: Host) -> dict[str, Any]:
    link: dict[str, Any] = json.loads(host.run("ip", "-json", "-statistics", "link", "show", "eth0"))[0]
    return link


def _syn_frame(host: Host) -> bytes:
    addresses = socket.inet_aton(host.client_address) + socket.inet_aton(host.address)
    tcp = struct.pack("!HHIIBBH", 40000, APP_PORT, 1, 0, 5 << 4, 0x02, 65535)
    tcp += _checksum(addresses + struct.pack("!HH", socket.IPPROTO_TCP, 20) + tcp) + bytes(2)
    ip = struct.pack("!BBHHHBB", 0x45, 0, 40, 0, 0x4000, 64, socket.IPPROTO_TCP)
    ethernet = bytes.fromhex(_link(host)["address"].replace(":", "") + "020000000001" + "0800")
    return ethernet + ip + _checksum(ip + addresses) + addresses + tcp


@dataclass
class Flooded(Side):
    generator: Path = Path()

    def _tcp_segments(self) -> int:
        counters = json.loads(self.host.run("nstat", "--json", "--ignore", "--noupdate", "--zeros", "TcpInSegs"))
        return int(counters["kernel"]["TcpInSegs"])

    def measure(self, seconds: int, under: Sequence[str] = ()) -> Run:
        frame = self.host.folder / "frame"
        frame.write_bytes(_syn_frame(self.host))
        segments, before = self._tcp_segments(), _link(self.host)["stats64"]["rx"]["packets"]
        flood = json.loads(run(*under, self.generator, "flood", self.host.name, frame, seconds))
        arrived = _link(self.host)["stats64"]["rx"]["packets"] - before
        require(arrived >= 0.99 * flood["packets"], f"only {arrived} of {flood['packets']} packets arrived")
        require(self._tcp_segments() == segments, "some of the flood reached TCP")
        return {"requests": arrived, "rate": arrived / flood["microseconds"] * 1e6}


def blocked(session: Session) -> Iterator[Figure]:
    """SYNs, handed to the link as raw frames like a network card's. The sender shares the core."""
    penalty = '[penalty]\nafter = "10/10s"\nblock = "1h"\n'
    penstock = session.attach(policy(policies.bucket(per="address", capacity=1, refill="1/h"), route(), penalty, identity=""))
    with Connection(penstock.host, timeout=1) as connection, suppress(TimeoutError):
        for _ in range(100):
            connection.call(REFUSED.request)

    firewalled = session.app_host()
    firewalled.run("ethtool", "--offload", "eth0", "gro", "on")  # without which a veth takes no raw frames
    firewalled.run("nft", "--file", "-", stdin=f"""table inet filter {{
        chain input {{ type filter hook input priority 0; ip saddr {firewalled.client_address} drop; }}
    }}\n""")
    sides = [Flooded(name, host, REFUSED, limited=True, generator=session.generator)
             for name, host in (("nftables", firewalled), (PENSTOCK, penstock.host))]
    yield session.compare("Dropping a blocked address's packets, against nftables", sides).second_against_first(3)
