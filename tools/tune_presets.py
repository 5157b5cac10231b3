"""Tune the grouped method's presets again, or measure what each of its settings buys."""

import argparse
import dataclasses
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from asv_benchmarks import samples
from fastktd.methods.grouped import presets
from tools.tuning_cases import cases

# A setting is multiplied and divided by this. Smaller steps often round to the same shapes.
_STEP = 1.5
# A step must gain this many decibels, which is more than the noise in the times is worth.
_LEAST_GAIN = 0.005
# Settings that are multiples of a number; stacks work on four rows at a time.
_WHOLE = {"group": 4, "kept": 4, "joined": 1, "planes": 1}


class Score(NamedTuple):
    decibels: np.ndarray  # of each case
    seconds: np.ndarray

    def gain_over(self, other: "Score", price: float) -> float:
        """The mean gain in decibels, less `price` for each doubling of the time."""
        slowing = np.log2(self.seconds / other.seconds).mean()
        return float((self.decibels - other.decibels).mean() - price * slowing)


def score(options: argparse.Namespace, seed: int = 0) -> Score:
    rows = []
    for case in cases(seed):
        if re.search(options.cases, case.name):
            start = time.process_time()
            result = case.restore(quality=options.quality, threads=1)
            seconds = time.process_time() - start
            rows.append((-20 * np.log10(samples.rmse(result, case.truth)), seconds))
    return Score(*np.array(rows).T)


def numbers_in(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Every number in nested dataclasses, tuples and dictionaries, with the way to it."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(part, (*path, key))
    elif not isinstance(value, bool):
        yield path, value


def with_number(value: Any, path: tuple[Any, ...], number: float) -> Any:
    if not path:
        return number
    key, rest = path[0], path[1:]
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **{key: with_number(getattr(value, key), rest, number)})
    part = with_number(value[key], rest, number)
    return (
        value | {key: part} if isinstance(value, dict) else (*value[:key], part, *value[key + 1 :])
    )


def search(options: argparse.Namespace) -> None:
    """A coordinate search that trades the error against the time, and prints the better preset."""
    first = best = getattr(presets, options.preset)
    best_score = score(options)
    for path, _ in list(numbers_in(best)) * options.rounds:
        number = dict(numbers_in(best))[path]
        for factor in (1 / _STEP, _STEP) if number and re.search(options.only, str(path)) else ():
            stepped = float(f"{number * factor:.2g}")
            if unit := _WHOLE.get(path[-1] if path else ""):
                stepped = max(round(stepped / unit), 1) * unit
            with patch.object(
                presets, options.preset, candidate := with_number(best, path, stepped)
            ):
                gain = (found := score(options)).gain_over(best_score, options.price)
            if gain > _LEAST_GAIN:
                print(f"{path}: {number} -> {stepped} gains {gain:.3f} dB", flush=True)
                best, best_score = candidate, found
                break
    before = score(options, seed=1)
    with patch.object(presets, options.preset, best):
        after = score(options, seed=1)
    print(f"{options.preset} = {best!r}" if best != first else "No step gained.")
    print(f"On other crops: {after.gain_over(before, 0):+.3f} dB, in", _time_ratio(after, before))


def ablate(options: argparse.Namespace) -> None:
    """Set each number of a preset to a neutral one, and print what each kind of case loses."""
    preset, before = getattr(presets, options.preset), score(options)
    names = np.array([case.name for case in cases() if re.search(options.cases, case.name)])
    for path, number in numbers_in(preset):
        if number != options.neutral and re.search(options.only, str(path)):
            with patch.object(presets, options.preset, with_number(preset, path, options.neutral)):
                after = score(options)
            print(f"{options.preset}{list(path)} = {number}, in {_time_ratio(before, after)}, buys")
            for name in np.unique(names):
                gain = (before.decibels - after.decibels)[names == name].mean()
                print(f"    {gain:+.3f} dB on {name}", flush=True)


def _time_ratio(one: Score, other: Score) -> str:
    return f"{one.seconds.sum() / other.seconds.sum():.2f} times the time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    searching, ablating = (
        commands.add_parser(a.__name__, help=a.__doc__) for a in (search, ablate)
    )
    for command, action in ((searching, search), (ablating, ablate)):
        command.set_defaults(action=action)
        command.add_argument("preset", choices=[name for name in vars(presets) if name.isupper()])
        command.add_argument("cases", help="a regular expression, such as 'complete picture'")
        command.add_argument("--only", default="", help="a regular expression for the settings")
        command.add_argument("--quality", default="balanced")
    searching.add_argument("--rounds", type=int, default=1)
    searching.add_argument(
        "--price", type=float, default=0.1, help="decibels for twice the time (%(default)s)"
    )
    ablating.add_argument("--neutral", type=float, default=0, help="0 for a power, 1 for a factor")
    options = parser.parse_args()
    if not any(re.search(options.cases, case.name) for case in cases()):
        parser.error(f"cases matches none of {sorted({case.name for case in cases()})}")
    score(options)  # loads the kernels
    options.action(options)


if __name__ == "__main__":
    main()
