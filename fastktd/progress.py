"""Reporting how much of a call is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Receives the fraction done, from 0 to 1.
Report = Callable[[float], object]


def silent(fraction: float) -> None:
    """Report to nobody."""


def part(report: Report, start: float, stop: float) -> Report:
    """The report for a stage that takes the whole from `start` to `stop`."""
    return lambda fraction: report(start + fraction * (stop - start))


@contextmanager
def reporting(progress: bool | Report) -> Iterator[Report]:
    """The report that the user's `progress=` asks for; it ends at 1 if the work succeeds."""
    if progress is True:
        from tqdm import tqdm

        with tqdm(total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
            with reporting(lambda fraction: bar.update(min(fraction, 1) - bar.n)) as report:
                yield report
        return
    if progress and not callable(progress):
        raise TypeError(f"progress must be True, False or a callable; got {progress!r}")
    report = progress or silent
    yield report
    report(1.0)
