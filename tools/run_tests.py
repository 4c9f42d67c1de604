#!/usr/bin/python3
"""Runs GoogleTest programs side by side, shows what failed, and ends with the totals."""
import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed

RESULTS = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
TEST = re.compile(r"^\[ RUN      \] (\S+)$.*?\[ +(OK|FAILED|SKIPPED) +\] \1[ ,].*?$", re.MULTILINE | re.DOTALL)
LAST_LINES = 60


def summary(totals: Counter[str]) -> str:
    return ", ".join(f"{totals[result]} {result}" for result in RESULTS.values())


def run(program: str, test_filter: str, seconds: int) -> tuple[Counter[str], str]:
    """Gives one program's totals and its report."""
    began = time.monotonic()
    command = ["timeout", "--verbose", "--signal=KILL", "--foreground", str(seconds), program,
               f"--gtest_filter={test_filter}", "--gtest_color=no"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace")
    tests = list(TEST.finditer(done.stdout))
    totals = Counter(RESULTS[test[2]] for test in tests)
    report = [test[0] for test in tests if test[2] == "FAILED"]
    reached_the_end = re.search(r"^\[=+\] .* ran\.", done.stdout, re.MULTILINE)
    if not reached_the_end or (done.returncode != 0 and not totals["failed"]):
        totals["failed"] += 1
        report += [*done.stdout.splitlines()[-LAST_LINES:], f"{program} ended with status {done.returncode}"]
    report.append(f"{os.path.basename(program):24} {summary(totals)} in {time.monotonic() - began:.0f} s")
    return totals, "\n".join(report)


def count_tests(program: str) -> int:
    return subprocess.run([program, "--gtest_list_tests"], capture_output=True).stdout.count(b"\n  ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--filter", default="*", help="as for --gtest_filter")
    parser.add_argument("--jobs", type=int, default=2 * len(os.sched_getaffinity(0)),
                        help="twice the cores by default, since tests spend half of their time waiting")
    parser.add_argument("--seconds", type=int, default=900, help="the time limit for each program")
    options = parser.parse_args()
    os.environ.setdefault("RC_PARAMS", "seed=1")  # so that property tests give the same result on every run

    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        # The largest start first, so that none is left running alone at the end.
        programs = sorted(options.programs, key=count_tests, reverse=True)
        runs = [pool.submit(run, program, options.filter, options.seconds) for program in programs]
        for finished in as_completed(runs):
            counted, report = finished.result()
            totals += counted
            print(report, flush=True)
    if totals["skipped"] and os.geteuid() != 0:
        print("The tests that load programs into the kernel need root: try `sudo make test`.")
    print(summary(totals))
    return 1 if totals["failed"] or not totals else 0


if __name__ == "__main__":
    sys.exit(main())
