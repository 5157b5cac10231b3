"""Reporting how much of a call is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fastktd.runtime.forks import fork_safe

#: Receives the fraction done, from 0 to 1.
Report = Callable[[float], object]


def silent(fraction: float) -> None:
    """Report to nobody."""


def part(report: Report, start: float, stop: float) -> Report:
    """The report for a stage that takes the whole from `start` to `stop`."""
    return lambda fraction: report(start + fraction * (stop - start))


def stages_of(report: Report, count: int) -> Iterator[Report]:
    """The reports of `count` equal stages."""
    return (part(report, number / count, (number + 1) / count) for number in range(count))


@contextmanager
def reporting(progress: bool | Report) -> Iterator[Report]:
    """The report that the user's `progress=` asks for: it never falls, and ends at 1."""
    if progress is True:
        from tqdm import std, tqdm

        fork_safe(std.TqdmDefaultWriteLock.th_lock)
        with tqdm.get_lock():  # tqdm itself does not hold it for every write
            bar = tqdm(total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")
        try:
            with reporting(lambda fraction: bar.update(fraction - bar.n)) as report:
                yield report
        finally:
            with tqdm.get_lock():
                bar.close()
        return
    if progress and not callable(progress):
        raise TypeError(f"progress must be True, False or a callable; got {progress!r}")
    done = 0.0

    def onward(fraction: float) -> None:
        nonlocal done
        done = min(max(float(fraction), done), 1.0)
        (progress or silent)(done)

    yield onward
    onward(1.0)
