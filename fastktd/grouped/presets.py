"""The tuned constants of the grouped method."""

from dataclasses import astuple, dataclass, replace

from fastktd.method import Quality


@dataclass(frozen=True)
class CleanPass:
    """One denoising pass over a picture."""

    entries: float
    cover: float
    candidates: float
    samples: float
    group: int
    kept: int
    mixes_patches: bool
    ridge: float
    noise: float = 1
    flat: float = 0.03
    taper: float = 2
    following: float = 0.5


_PILOT = CleanPass(81, 1.6, 1500, 81, 16, 16, True, 0.12, flat=0)
_REFINE = CleanPass(36, 0.75, 1200, 36, 48, 36, False, 1)
_BALANCED = (
    _PILOT,
    replace(_REFINE, candidates=2000, samples=9),
    replace(_REFINE, ridge=1.44, noise=0.65),
    CleanPass(49, 1, 1200, 16, 48, 48, False, 1.73, 0.35, 0.045),
)
_FAST = (
    CleanPass(64, 1, 208, 64, 16, 16, True, 0.1, flat=0, taper=1.3),
    CleanPass(64, 1, 272, 16, 32, 24, True, 1.2, flat=0.075, taper=1.3),
)
_VOLUME = (
    CleanPass(256, 1.5, 800, 256, 64, 24, True, 0.1, flat=0, taper=1.2, following=1.8),
    CleanPass(36, 1, 2000, 36, 48, 24, True, 0.8, following=1),
    CleanPass(64, 1, 2000, 32, 48, 32, False, 2, 0.6, 0.1, following=1.2),
    CleanPass(50, 1, 2000, 32, 64, 48, False, 1.8, 0.35, 0.015, following=0.4),
)
CLEANING: dict[tuple[int, Quality], tuple[CleanPass, ...]] = {
    (2, "fast"): _FAST, (2, "balanced"): _BALANCED, (2, "best"): _BALANCED,
    (1, "fast"): _FAST, (1, "balanced"): _BALANCED, (1, "best"): _BALANCED,
    (3, "fast"): _FAST, (3, "balanced"): _VOLUME, (3, "best"): _VOLUME,
}


@dataclass(frozen=True)
class FillPass:
    entries: float
    cover: float
    candidates: float
    samples: float
    group: float
    solved: float
    ridge: float
    prior: float
    typical: float
    length: float
    momentum: float
    blur: float
    doubt: float = 0.011
    taper: float = 0
    following: float = 0.6


@dataclass(frozen=True)
class FillPlan:
    passes: float
    first: FillPass
    last: FillPass


_PICTURE = FillPlan(
    7,
    FillPass(100, 1, 240, 25, 56, 6, 0.8, 0.08, 0, 0.8, 1, 1),
    FillPass(64, 1, 1500, 16, 48, 24, 0.005, 0.064, 0, 0.8, 0.6, 0),
)
_HOLES = FillPlan(
    3,
    FillPass(144, 4, 1500, 36, 128, 1, 0.01, 0.05, 0, 3, 0.4, 1, 0.1, 2),
    FillPass(144, 4, 1500, 36, 128, 1, 0.01, 0.05, 0, 3, 0.4, 1, 0.1, 2),
)
_SOLID = FillPlan(
    7,
    FillPass(110, 1, 500, 27, 64, 8, 0.5, 0.05, 0.2, 1, 0.9, 0.7),
    FillPass(90, 1, 1200, 27, 64, 20, 0.005, 0.04, 0.1, 1, 0.8, 0),
)
_BANDS = FillPlan(
    8,
    FillPass(64, 1, 300, 60, 96, 8, 0.03, 0.1, 0.1, 2, 0.8, 0),
    FillPass(64, 1, 400, 60, 96, 16, 0.0005, 0.003, 0.1, 2, 0.8, 0),
)
FILLING = {(k, q): v for k, v in {1: _PICTURE, 2: _PICTURE, 3: _SOLID, "holes": _HOLES, "bands": _BANDS}.items() for q in ("fast", "balanced", "best")}
SPARSE = dict(entries=0.5, passes=0.5, cell=64, ridge=0., group=0., follow=.5, width=1.)


def _between(one: FillPass, other: FillPass, share: float) -> FillPass:
    pairs = zip(astuple(one), astuple(other), strict=True)
    return FillPass(*(a * (b / a) ** share if a and b else a + (b - a) * share for a, b in pairs))


def fill_passes(kind, quality: Quality, observed: float, clumping: float) -> list[FillPass]:
    plan, holes = FILLING[kind, quality], FILLING["holes", quality]
    sparseness = 0.2 / max(observed, 0.03)
    count = plan.passes * min(sparseness, 1) ** SPARSE["passes"]
    scattered = [replace(end, entries=end.entries * sparseness ** SPARSE["entries"], ridge=end.ridge*sparseness**SPARSE["ridge"], group=end.group*sparseness**SPARSE["group"]) for end in (plan.first, plan.last)]
    weight = min(max(2 * clumping - 0.4, 0), 1)
    first, last = map(_between, scattered, (holes.first, holes.last), (weight, weight))
    count = max(round(count + weight * (holes.passes - count)), 1)
    return [_between(last, first, back / max(count - 1, 1)) for back in reversed(range(count))]


NOISY = dict(q="fast", n=0, prior=1, entries=1, doubt=1., ridge=1., momentum=0, noise=1.)


def noisy_passes(passes):
    N = NOISY
    passes = passes[-N["n"]:] if N["n"] else passes
    return [replace(p, prior=p.prior * N["prior"], entries=p.entries * N["entries"], doubt=N["doubt"], ridge=p.ridge * N["ridge"], momentum=p.momentum * N["momentum"]) for p in passes]
