"""Running commands and peers, and printing what was measured."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]

ROOT = Path(__file__).resolve().parent.parent
REWEAVE = Path(os.environ.get("REWEAVE", ROOT / "build/reweave"))
WORK = REWEAVE.parent / "bench-data"

# A child starts with the peak memory of the process that forked it, so a small one stands between.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss * 1024} {usage.ru_utime + usage.ru_stime}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int
    cpu_seconds: float


def command(*arguments: object, environment: Mapping[str, str] | None = None, timeout: float = 1800) -> Finished:
    words = [sys.executable, "-S", "-c", _METER, *map(str, arguments)]
    variables = {**os.environ, **(environment or {})}
    done = subprocess.run(words, capture_output=True, text=True, env=variables, timeout=timeout, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{arguments[0]} failed: {done.stderr.strip()[-500:]}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak, cpu = figures.split()
    return Finished(output, float(seconds), int(peak), float(cpu))


def report(*arguments: object) -> Any:
    """The `--json` of a Reweave command."""
    return json.loads(command(REWEAVE, *arguments, "--json").output)


def median_ms(action: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def relative_error(folder: Path, expected: Sequence[NDArray[Any]]) -> float:
    """The largest error of the outputs in `folder`, as a share of each output's largest magnitude."""
    errors = [
        np.abs(np.load(folder / f"output_{i}.npy") - want).max() / np.abs(want).max() for i, want in enumerate(expected)
    ]
    return float(np.max(errors))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, row by row as they are measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
