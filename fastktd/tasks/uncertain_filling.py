"""The task of `complete`, where each fill is to come with the standard deviation of its error."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import DTypeLike

from fastktd.numerics.cross_validation import Fold, folds, gap_size
from fastktd.numerics.error_features import error_features
from fastktd.numerics.error_model import ErrorModel, Trial
from fastktd.numerics.tiling import tiles_with_halos
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.progress import Report, part, silent
from fastktd.tasks.filling import Filling

# Many small folds see more of the data's variety than a few large ones, in the same time.
_MOST_FOLDS, _FOLD_ENTRIES = 16, (1 << 15, 1 << 18)
# Folds go on until they hold as many entries as the data, or this many; or have tried enough gaps.
_FEWEST_ENTRIES, _ENOUGH_GAPS, _FEWEST_FOLDS = 3 << 14, 20_000, 3
_ERRORS_PER_FOLD = 4000
# The features take a dozen copies of what they are found on.
_TILE_ENTRIES, _HALO = 1 << 21, 32


def _with_spread(problem: Problem) -> Problem:
    return replace(problem, spread=np.zeros_like(problem.values))


@dataclass
class UncertainFilling(Filling):
    """Its result is an array of records, with the fields "fill" and "std"."""

    _errors: ErrorModel | None = field(default=None, repr=False)

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        wide = dtype.kind in "fc" and np.finfo(dtype).bits > 32
        return np.dtype([("fill", dtype), ("std", np.float64 if wide else np.float32)])

    def settle(self, sample: Problem) -> Shape | None:
        overlap = super().settle(sample)
        self._errors = self._calibrated(sample, silent)
        return overlap

    def _trial(self, fold: Fold) -> Trial:
        training = _with_spread(fold.training)
        estimate = self.estimate(training, silent)
        hidden = np.flatnonzero(fold.hidden)
        places = np.unravel_index(hidden[probes(hidden.size, _ERRORS_PER_FOLD)], estimate.shape)
        found = [
            (of_depth, np.broadcast_to(values, estimate.shape)[places])
            for of_depth, values in error_features(training, estimate)
        ]
        # The errors are those that the user gets: of fills that are rounded, and within limits.
        filled, truth = (
            np.array(training.layout.planes(array), float)[places]
            for array in (self.merged(training, estimate, None), training.data)
        )
        of_depth, features = zip(*found, strict=True)
        errors = np.abs(filled - truth) / training.scaling.scale
        return Trial(np.column_stack(features), np.array(of_depth), errors)

    def _calibrated(self, problem: Problem, report: Report) -> ErrorModel:
        size, trials, tried = max(problem.values.size, _FEWEST_ENTRIES), [], 0.0
        for fold in folds(
            problem, min(max(size // _MOST_FOLDS, _FOLD_ENTRIES[0]), _FOLD_ENTRIES[1]), _MOST_FOLDS
        ):
            trials.append(self._trial(fold))
            tried += np.count_nonzero(fold.hidden) / gap_size(fold.hidden)
            done = max(len(trials) * fold.hidden.size / size, tried / _ENOUGH_GAPS)
            report(min(done, 1))
            if done >= 1 and len(trials) >= _FEWEST_FOLDS:
                break
        if trials:
            return ErrorModel.fit(trials)
        # With nothing to hide, the spread of the data is all that is known.
        return ErrorModel.constant(float(problem.values.std(where=problem.observed)))

    def restored(
        self,
        problem: Problem,
        dtype: DTypeLike | None,
        report: Report,
        posed: Problem | None = None,
    ) -> Array:
        posed = _with_spread(posed or problem)
        estimate = self.estimate_of(problem, posed, part(report, 0, 0.4))
        filled = self.merged(problem, estimate, dtype)
        result = np.empty(filled.shape, self.result_dtype(filled.dtype))
        result["fill"] = filled
        del filled
        if self._errors is None and problem.gaps.any():
            self._errors = self._calibrated(problem, part(report, 0.4, 0.9))
        std = self._std(replace(problem, spread=posed.spread), estimate)
        if np.iscomplexobj(problem.data):
            std = np.hypot(*np.split(std, 2))
        result["std"] = problem.layout.outward(std)
        result["std"] *= problem.scaling.scale
        report(1.0)
        return result

    def _std(self, problem: Problem, estimate: Floats) -> Floats:
        """In scaled units; 0 where observed, and NaN where nothing was filled."""
        std = np.where(problem.observed, np.float32(0), np.float32("nan"))
        if problem.spared is not None:
            std[problem.spared] = 0
        for core, box, inner in tiles_with_halos(estimate.shape, _TILE_ENTRIES, _HALO):
            if problem.gaps[core].any():
                assert self._errors
                features = error_features(problem.window(box), estimate[box])
                sizes = self._errors.std((values for _, values in features), estimate[box].shape)
                np.copyto(std[core], sizes[inner], where=problem.gaps[core])
        return std
