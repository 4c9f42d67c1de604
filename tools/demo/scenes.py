"""What the demo shows. Each step checks that it shows what it says."""

import json
from contextlib import ExitStack
from pathlib import Path

from tools.demo.terminal import Terminal, expect, number_after
from tools.testbed.host import APP_PORT, Host
from tools.testbed.nginx import start_nginx
from tools.testbed.penstock import Penstock
from tools.testbed.sandbox import TREE, require, scratch

COUNT_STATUSES = "-o /dev/null -w '%{http_code}\\n' | sort | uniq -c"


def start_api(cleanup: ExitStack, body: str) -> Host:
    host = Host(cleanup)
    start_nginx(host, APP_PORT, f"access_log {host.folder}/access.log; return 200 '{body}';")
    return host


def example(name: str) -> str:
    return (TREE / "examples" / name).read_text()


def buckets_per_organisation(build: Path, terminal: Terminal, cleanup: ExitStack) -> None:
    api = start_api(cleanup, '{"session":"e7c1"}')
    penstock = Penstock(build, api, example("realityconnect.toml"), "default")
    terminal.variables |= {"API": api.url(), "AUTH": "Authorization: Bearer acme-token"}
    call = 'curl -i -H "$AUTH" $API/v1/embed/sessions'

    terminal.say("An unmodified nginx, with Penstock on its interface and examples/realityconnect.toml as the policy.")
    terminal.show("echo acme-token | penstock token add --org acme")
    terminal.show(call, "^HTTP/1.1 200", "^X-RateLimit-Limit: 100$", "^X-RateLimit-Remaining: 99$",
                  "^X-RateLimit-Reset: 1$", "^X-RateLimit-Policy: 100;w=50$")

    terminal.say("A burst empties the bucket. The kernel answers the rest itself, and nginx never sees them.")
    terminal.show(f'curl -H "$AUTH" "$API/v1/embed/sessions?[1-150]" {COUNT_STATUSES}', r"\d+ 200$", r"\d+ 429$")
    refusal = terminal.run(call)
    if refusal.startswith("HTTP/1.1 200"):  # a token dripped in just now
        refusal = terminal.run(call)
    terminal.print(call, refusal)
    expect(refusal, "^HTTP/1.1 429", "^X-RateLimit-Remaining: 0$", "rate_limited")

    terminal.say("Waiting for Retry-After is enough.")
    terminal.show(f"sleep {number_after('Retry-After: ', refusal)}; {call} | grep ^HTTP", "^HTTP/1.1 200")
    status = penstock.json("status")
    served = len((api.folder / "access.log").read_text().splitlines())
    require(served == status["requests"]["allowed"], f"nginx saw {served} requests, not just the allowed ones")
    require(status["decided"]["kernel"] >= 150, "the kernel did not decide the burst")

    terminal.say("The bucket is an entry in a BPF map.")
    dump = f"bpftool map dump pinned {penstock.pins}/buckets"
    entries = json.loads(terminal.run(dump))
    terminal.print(dump, "\n".join(f"{part}: {json.dumps(entries[0][part])}" for part in ("key", "value")))
    terminal.show("penstock buckets", r"embed\s+acme")
    terminal.show("penstock detach")
    require(not penstock.pins.exists(), "detach left pins behind")


def devices_and_tokens(build: Path, terminal: Terminal, cleanup: ExitStack) -> None:
    base, home = (start_api(cleanup, '{"target_temperature_c":21}') for _ in range(2))
    policy = example("nest.toml") + f'[redirect]\nhosts = ["{home.url()}"]\n'
    at_home = Penstock(build, home, policy + f'self = "{home.url()}"\n', "home")
    at_base = Penstock(build, base, policy, "base")
    for product in ("alice", "bob"):
        (scratch() / f"{product}.token").write_text(f"c.{product}\n")
        for penstock in (at_base, at_home):
            penstock.command("token", "add", "--org", product, stdin=f"c.{product}\n")
    terminal.variables |= {"BASE": base.url(), "HOST": home.url()}
    write = "curl -X PUT -d '{\"target_temperature_c\":21}'"

    terminal.say("Now examples/nest.toml, on two hosts. The base URL sends each token to its home.")
    terminal.show('curl -i "$BASE/devices?auth=c.alice" | grep -E "^(HTTP|Location)"',
                  "^HTTP/1.1 307", f"^Location: {home.url('/devices')}")

    terminal.say("A good client follows the 307 and keeps the host: its second run does not ask the base.")
    call = "penstock call --token-file alice.token $BASE/devices"
    terminal.show(call, "target_temperature_c")
    redirected = at_base.json("status")["requests"]["allowed"]
    terminal.show(call, "target_temperature_c")
    require(at_base.json("status")["requests"]["allowed"] == redirected, "the second run went to the base")

    terminal.say("A device takes 10 writes an hour, from all tokens together.")
    terminal.show(f'{write} "$HOST/devices/thermostats/hall?auth=c.{{alice,bob}}&n=[1-6]" {COUNT_STATUSES}',
                  " 10 200$", " 2 429$")

    terminal.say("A device with a low battery takes none until it has recharged.")
    write_to_porch = f'{write} "$HOST/devices/cameras/porch?auth=c.bob" -i | grep -E "^(HTTP|Retry)"'
    terminal.show("penstock --name home battery set porch 12")
    terminal.show(write_to_porch, "^HTTP/1.1 429", "^Retry-After: 300$")
    terminal.show("penstock --name home battery set porch 80")
    terminal.show(write_to_porch, "^HTTP/1.1 200")
