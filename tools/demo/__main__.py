"""Shows Penstock at work. Needs root; runs in namespaces of its own, and leaves nothing behind."""

import argparse
import sys
from contextlib import ExitStack

from tools.demo import scenes
from tools.demo.terminal import Terminal
from tools.testbed import sandbox


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.demo", description=__doc__)
    sandbox.add_build_option(parser)
    build = parser.parse_args().build
    sandbox.enter()

    terminal = Terminal(build)
    try:
        for scene in (scenes.buckets_per_organisation, scenes.devices_and_tokens):
            with ExitStack() as cleanup:
                scene(build, terminal, cleanup)
    except sandbox.Failure as failure:
        sys.exit(f"The demo failed: {failure}")
    terminal.say("That was all in private namespaces, which are now gone.")


if __name__ == "__main__":
    main()
