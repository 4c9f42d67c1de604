"""A host that shares its buckets through Redis."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tools.bench import policies
from tools.bench.figures import Figure
from tools.bench.load import Run
from tools.bench.policies import bucket, policy, route
from tools.bench.session import Session
from tools.bench.side import OTHER_CORE, Side
from tools.bench.traffic import REFUSED, SMALL, Traffic
from tools.testbed.host import Host, on_cores
from tools.testbed.sandbox import wait_for

REDIS_PORT = 6379


@dataclass
class InFleet(Side):
    """Redis runs in the same namespace but on the other core, where another machine's would cost this one nothing."""

    def commands(self) -> int:
        """All that Redis has run, those inside scripts included."""
        lines = self.host.run("redis-cli", "info", "stats").splitlines()
        return next(int(line.split(":")[1]) for line in lines if line.startswith("total_commands_processed"))

    def measure(self, seconds: int, under: Sequence[str] = ()) -> Run:
        self.verify()
        began, before = time.monotonic(), self.commands()
        result = super().measure(seconds, under)
        commands = self.commands() - before
        return result | {"commands": commands, "commands_a_second": commands / (time.monotonic() - began)}


def _start_redis(host: Host) -> None:
    with on_cores(OTHER_CORE):
        host.start_server(REDIS_PORT, "redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", host.folder)


def _in_fleet(session: Session, limit: str, traffic: Traffic) -> InFleet:
    host = session.app_host()
    _start_redis(host)
    fleet_table = f'[fleet]\nredis = "redis://127.0.0.1:{REDIS_PORT}"\n'
    side = InFleet.of("fleet", session.attach(policy(limit, route(), fleet_table), host), traffic)
    side.verify()
    wait_for("Penstock to write to Redis", lambda: int(host.run("redis-cli", "dbsize")))
    return side


def fleet(session: Session) -> Iterator[Figure]:
    """One busy key."""
    sides = [session.penstock(name="single"), _in_fleet(session, bucket(), SMALL)]
    result = session.compare("A busy key in a fleet, against a single host", sides)
    yield result.second_against_first(at_least=0.9)
    per_hundred = [100 * run["commands"] / run["requests"] for run in result.runs["fleet"]]
    yield Figure("Redis commands for 100 such requests", per_hundred, "", at_most=1)


def fleet_refusals(session: Session) -> Iterator[Figure]:
    """A flood on an empty bucket, against the same host at rest."""
    side = _in_fleet(session, policies.EMPTY_BUCKET, REFUSED)
    rest_seconds, before = 3 * session.seconds, side.commands()
    time.sleep(rest_seconds)
    at_rest = (side.commands() - before) / rest_seconds
    result = session.compare("Refused in a fleet", [side])
    added = [100_000 * (run["commands_a_second"] - at_rest) / run["rate"] for run in result.runs["fleet"]]
    yield Figure("Redis commands added by 100,000 refusals", added, "", at_most=10)
