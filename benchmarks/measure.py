"""Run a command within a time limit, and report what it cost.

A child's peak memory starts from its parent's, so the parent is this small process and not
the harness, which may hold data.
"""

import resource
import subprocess
import sys
import time

TIMED_OUT = 124


def main(limit, *command):
    start = time.perf_counter()
    try:
        status = subprocess.run(command, timeout=float(limit)).returncode
    except subprocess.TimeoutExpired:
        return TIMED_OUT
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print("\nfigure process_seconds", time.perf_counter() - start)
    print("figure process_cpu_seconds", usage.ru_utime + usage.ru_stime)
    print("figure peak_mb", usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
