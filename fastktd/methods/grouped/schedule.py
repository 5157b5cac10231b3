"""The passes to run, from the kind of data, the gaps and the quality."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastktd.methods.grouped import presets
from fastktd.methods.grouped.gappy import GappyArray
from fastktd.methods.grouped.presets import CleanPass, FillPass, FillPlan
from fastktd.methods.grouped.shapes import Domain, dimensions
from fastktd.methods.protocols import Quality

Factors = dict[str, float]


def _times[AnyPass: (CleanPass, FillPass)](step: AnyPass, factors: Factors) -> AnyPass:
    changes: dict[str, Any] = {n: v * factors[n] for n, v in vars(step).items() if n in factors}
    return replace(step, **changes)


def _scaled(plan: FillPlan, factors: Factors) -> FillPlan:
    passes = plan.passes * factors.get("passes", 1)
    return FillPlan(passes, _times(plan.first, factors), _times(plan.last, factors))


def _between(one: FillPass, other: FillPass, share: float) -> FillPass:
    ends = ((name, a, getattr(other, name)) for name, a in vars(one).items())
    return FillPass(
        **{name: a * (b / a) ** share if a and b else a + (b - a) * share for name, a, b in ends}
    )


def _toward(plan: FillPlan, other: FillPlan, share: float) -> FillPlan:
    ends = _between(plan.first, other.first, share), _between(plan.last, other.last, share)
    return FillPlan(plan.passes + share * (other.passes - plan.passes), *ends)


def _for_share(plan: FillPlan, observed: float, nugget: float) -> FillPlan:
    # Rounded, so that like files get the very same passes, whose shapes are then at hand.
    sparseness = 2 ** (
        round(8 * np.log2(min(presets.PRESET_SHARE / observed, presets.MOST_SPARSENESS))) / 8
    )
    powers = presets.SPARSER if sparseness > 1 else presets.DENSER
    plan = _scaled(plan, {name: sparseness**power for name, power in powers.items()})
    if sparseness <= 1:
        first = _times(plan.first, {"ridge": sparseness**presets.DENSER_FIRST_RIDGE})
        extra = presets.DENSE_POOLED * (1 - sparseness)
        first, last = (replace(end, pooled=end.pooled + extra) for end in (first, plan.last))
        return FillPlan(plan.passes, first, last)
    damping = sparseness ** (presets.NUGGET_POWER * nugget)
    plan = _scaled(plan, dict.fromkeys(("prior", "pooled"), damping**presets.PRIOR_POWER))
    last = replace(plan.last, ridge=min(plan.last.ridge * damping, presets.MOST_RIDGE))
    return FillPlan(plan.passes, replace(plan.first, ridge=max(plan.first.ridge, last.ridge)), last)


def _passes(plan: FillPlan, holes: FillPlan, weight: float) -> list[FillPass]:
    """The passes of `plan`, moved by `weight` toward those for holes."""
    plan = _toward(plan, holes, weight)
    first, last, count = plan.first, plan.last, max(round(plan.passes), 2)
    leans = [(1 - weight) * presets.VOLUME_LEANS[(count - 1 - n) % 2] for n in range(count)]
    return [
        replace(_between(first, last, n / (count - 1)), lean=lean) for n, lean in enumerate(leans)
    ]


def fill_schedules(data: GappyArray, quality: Quality) -> list[list[FillPass]]:
    """The passes of each fill that is to be averaged."""
    observed, domain = np.count_nonzero(data.observed), data.domain
    share = float(observed / (observed + np.count_nonzero(data.gaps)))
    flat = not domain.banded and dimensions(domain.shape) < 3
    plan = presets.SPECTRAL_FILLING if domain.banded else presets.VOLUME_FILLING
    plan = presets.PICTURE_FILLING if flat else plan
    likeness = 0 if domain.banded else max(domain.time_likeness())
    plan = _toward(plan, presets.CLIP_FILLING, likeness)
    schedules = []
    for effort in presets.FILL_EFFORT[quality]:
        sized = (
            presets.QUICK_PICTURE_FILLING if flat and quality == "fast" else _scaled(plan, effort)
        )
        holes = _scaled(presets.HOLE_FILLING, effort)
        schedules.append(_passes(_for_share(sized, share, domain.nugget), holes, data.solidity))
    return schedules


def clean_passes(domain: Domain, colours: int, quality: Quality) -> tuple[CleanPass, ...]:
    """Without `colours`, the channels are the leading components of many bands."""
    if quality == "fast":
        return presets.QUICK_CLEANING
    if not colours:
        passes: tuple[CleanPass, ...] = presets.SPECTRAL_CLEANING
    elif dimensions(domain.shape) == 3:
        *earlier, last = presets.VOLUME_CLEANING
        ridge = presets.CLIPS_LAST_RIDGE ** max(domain.time_likeness())
        passes = (*earlier, _times(last, {"ridge": ridge}))
    else:
        passes = presets.COLOUR_CLEANING if colours > 1 else presets.PICTURE_CLEANING
    return (
        tuple(_times(p, presets.THOROUGH_CLEANING) for p in passes) if quality == "best" else passes
    )
