"""What a person sees: a line for each file, and a bar. The same goes to `--report` as JSON."""

import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO

import click
from tqdm import tqdm

from fastktd.batch.jobs import Outcome
from fastktd.cli.escaping import escaped
from fastktd.runtime import cache
from fastktd.runtime.progress import Report

_MOST_SIGMAS_SHOWN = 4

tqdm.set_lock(threading.RLock())  # its own is a system semaphore, which a kill leaves behind


def _say(line: str, err: bool = False) -> None:
    """Print one line above the bar."""
    with tqdm.external_write_mode():
        click.echo(escaped(line), err=err)


@contextmanager
def explaining_compilation() -> Iterator[Callable[[], bool]]:
    """Say once why the first run waits. Yields a function that tells whether it has had to."""
    said = threading.Lock()

    def explain(kernel: str) -> None:
        if said.acquire(blocking=False):
            _say("Compiling for this machine; later runs will not need to.", err=True)

    cache.on_compile.append(explain)
    try:
        yield said.locked
    finally:
        cache.on_compile.remove(explain)


def _findings(outcome: Outcome) -> list[str]:
    findings = [] if outcome.filled is None else [f"filled {100 * outcome.filled:.3g}%"]
    if outcome.sigma and len(outcome.sigma) > _MOST_SIGMAS_SHOWN:
        findings.append(f"noise sigma {min(outcome.sigma):.3g} to {max(outcome.sigma):.3g}")
    elif outcome.sigma:
        findings.append("noise sigma " + ", ".join(f"{sigma:.3g}" for sigma in outcome.sigma))
    return [*findings, *outcome.findings.values(), *outcome.notes]


class Console:
    """Safe to call from several threads."""

    def __init__(self, total_size: int, report: IO[str] | None) -> None:
        self.counts: Counter[str] = Counter()
        self._report, self._lock = report, threading.Lock()
        self._bar = tqdm(
            total=total_size,
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} left",
            disable=not sys.stderr.isatty(),
            leave=False,
            smoothing=0,
        )

    def progress_of(self, size: int) -> Report:
        """The report for a job that is `size` of the bar."""
        shown = 0

        def report(fraction: float) -> None:
            nonlocal shown
            with self._lock:
                step = max(int(min(fraction, 1) * size) - shown, 0)
                shown += step
                self._bar.update(step)

        return report

    def waiting_for(self, target: Path) -> None:
        _say(f"Waiting for another run, which is making {target}.", err=True)

    def tell(self, source: Path, target: Path | None, outcome: Outcome, seconds: float) -> None:
        done = outcome.status == "done"
        head = f"{source} -> {target}" if done else f"{source}: {outcome.status}"
        with self._lock:
            self.counts[outcome.status] += 1
            _say(f"{head}: {'; '.join(_findings(outcome)) or 'done'}", outcome.status == "failed")
            if self._report:
                names = {"input": str(source), "output": target and str(target)}
                record = names | asdict(outcome) | {"seconds": round(seconds, 3)}
                print(json.dumps(record), file=self._report, flush=True)

    def close(self, last_words: str | None = None) -> None:
        self._bar.close()
        if self.counts.total() > 1:
            _say(", ".join(f"{n} {status}" for status, n in sorted(self.counts.items())), err=True)
        if last_words:
            _say(last_words, err=True)
