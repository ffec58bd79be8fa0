"""Timing, child processes and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median


def seconds(work, budget=2.0, least=3, most=200):
    """The median time of repeats, after one run that is not counted."""
    time.sleep(0.5)  # the last tool's BLAS threads spin for a while, and would slow this one
    work()
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def process(*command):
    """The seconds and peak MiB of a whole process, which must succeed."""
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def records(script, *arguments, limit, environment=None):
    """The JSON lines that a script prints before it ends or its time is up."""
    child = subprocess.Popen(
        [sys.executable, "-W", "ignore", script, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **(environment or {})},
        start_new_session=True,
    )
    try:
        out, errors = child.communicate(timeout=limit)
        if child.returncode:
            print(f"{arguments} failed: {errors[-500:]}", file=sys.stderr)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, 9)
        out = child.communicate()[0]
    return [json.loads(line) for line in out.splitlines() if line.startswith("{")]


def figure(value):
    """Three significant digits, or a dash."""
    if value is None:
        return "-"
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def start_table(title, *header):
    print(f"\n### {title}\n")
    add_row(*header)
    print("|---" * len(header) + "|")


def add_row(*cells):
    print("|", " | ".join(c if isinstance(c, str) else figure(c) for c in cells), "|", flush=True)
