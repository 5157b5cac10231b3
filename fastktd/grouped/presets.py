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
    (2, "fast"): _FAST,
    (2, "balanced"): _BALANCED,
    (2, "best"): _BALANCED,
    (1, "fast"): _FAST,
    (1, "balanced"): _BALANCED,
    (1, "best"): _BALANCED,
    (3, "fast"): _FAST,
    (3, "balanced"): _VOLUME,
    (3, "best"): _VOLUME,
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
    FillPass(100, 1, 240, 25, 56, 6, 0.8, 0.06, 0.03, 0.8, 1, 1),
    FillPass(64, 1, 1500, 16, 48, 24, 0.005, 0.05, 0.02, 0.8, 0.6, 0),
)
_HOLES = FillPlan(
    3,
    FillPass(144, 1.5, 230, 36, 128, 1, 0.09, 0.2, 0, 1, 0.1, 1.5, 0.1, 2),
    FillPass(144, 1.5, 2400, 20, 96, 2, 0.01, 0.1, 0, 1.8, 0.55, 1, 0.1, 2),
)
_SOLID = FillPlan(
    7,
    FillPass(56, 0.6, 500, 27, 48, 8, 0.06, 0.05, 0.1, 1, 0.45, 0.7, 0.04),
    FillPass(90, 1, 2000, 27, 64, 32, 0.01, 0.06, 0.05, 0.5, 0.95, 0.5, 0.003, 1.2, 0.3),
)
_BANDS = FillPlan(
    13,
    FillPass(38, 0.36, 190, 190, 72, 8, 0.03, 0.05, 1.6, 2, 0.65, 0),
    FillPass(64, 0.7, 2400, 108, 72, 24, 0.0045, 0.024, 0.05, 2, 0.65, 0.5, taper=1.2),
)
FILLING = {
    (k, q): v
    for k, v in {1: _PICTURE, 2: _PICTURE, 3: _SOLID, "holes": _HOLES, "bands": _BANDS}.items()
    for q in ("fast", "balanced", "best")
}
SPARSE = dict(
    ce=3.5,
    caution=1.0,
    cp=0.4,
    entries=0.5,
    passes=0.5,
    cell=64,
    ridge=0.0,
    group=0.0,
    follow=0.5,
    width=1.2,
)


EXPONENTS = [
    dict(
        passes=0.35,
        entries=0.5,
        ridge=3.0,
        prior=-0.5,
        typical=-0.7,
        group=0.25,
        candidates=0.0,
        length=-1.5,
        cover=-0.25,
    ),
    dict(
        passes=0.0,
        entries=0.5,
        ridge=0,
        prior=0,
        typical=0.0,
        group=0.0,
        candidates=0.5,
        solved=0.5,
    ),
]


def _between(one: FillPass, other: FillPass, share: float) -> FillPass:
    pairs = zip(vars(one).values(), vars(other).values(), strict=True)
    return FillPass(*(a * (b / a) ** share if a and b else a + (b - a) * share for a, b in pairs))


def fill_passes(
    kind, quality: Quality, observed: float, clumping: float, grain: float
) -> list[FillPass]:
    plan, holes = FILLING[kind, quality], FILLING["holes", quality]
    sparseness = 0.2 / max(observed, 0.03)
    E = EXPONENTS[int(sparseness > 1)]
    count = plan.passes * sparseness ** E["passes"]
    scattered = [
        replace(
            end,
            **{
                k: getattr(end, k) * sparseness**v
                for k, v in E.items()
                if k != "passes" and (k != "ridge" or end is plan.first)
            },
        )
        for end in (plan.first, plan.last)
    ]
    c = max(sparseness, 1) ** (SPARSE["ce"] * grain)
    scattered = [
        replace(
            e,
            ridge=min(e.ridge * c, max(e.ridge, 0.005 * c)),
            prior=e.prior * c ** SPARSE["cp"],
            typical=e.typical * c ** SPARSE["cp"],
        )
        for e in scattered
    ]
    weight = min(max(2 * clumping - 0.4, 0), 1)
    first, last = map(_between, scattered, (holes.first, holes.last), (weight, weight))
    count = max(round(count + weight * (holes.passes - count)), 1)
    return [_between(last, first, back / max(count - 1, 1)) for back in reversed(range(count))]
