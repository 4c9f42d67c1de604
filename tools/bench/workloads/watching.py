"""A flood of refusals while an operator watches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tools.bench import policies
from tools.bench.figures import Figure
from tools.bench.load import Run
from tools.bench.policies import policy, route
from tools.bench.session import Session
from tools.bench.side import Side
from tools.bench.traffic import REFUSED
from tools.testbed.sandbox import require

METRICS_ADDRESS = "127.0.0.1:9464"


@dataclass
class Watched(Side):
    def generate(self, seconds: int, under: Sequence[str]) -> Run:
        follower = self.host.start(*self.instance.control, "events")
        # One curl scrapes once a second, so that the cost of starting it is not counted each time.
        scraper = self.host.start("curl", "--no-progress-meter", "--no-buffer", "--rate", "1/s",
                                  f"http://{METRICS_ADDRESS}/metrics?[0-{seconds + 1}]")
        result = super().generate(seconds, under)
        follower.kill()
        scraper.kill()
        require("penstock_requests_total" in scraper.output(), f"no metrics were scraped: {scraper.output()[:500]}")
        require("acme" in follower.output(), "no event was followed")
        return result


def watched(session: Session) -> Iterator[Figure]:
    """Refusals with `penstock events` and a scrape each second, on the same core."""
    with_metrics = policy(policies.EMPTY_BUCKET, route(), f'[metrics]\nlisten = "{METRICS_ADDRESS}"\n')
    penstock = session.attach(with_metrics)
    sides = [Side.of("alone", penstock, REFUSED), Watched.of("watched", penstock, REFUSED)]
    title = "Refusals with metrics scraped and events followed, against without"
    yield session.compare(title, sides, seconds=2 * session.seconds).second_against_first(at_least=0.95)
