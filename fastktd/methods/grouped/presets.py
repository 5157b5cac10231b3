"""The sizes and weights of the grouped method's passes.

`tools/tune_presets.py` searches for them, trading PSNR against time. `schedule` adapts them to the data, its gaps and the quality.
"""

# ruff: noqa: E501  (the tables read best unwrapped)

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Pass:
    """Sizes that hold for any number of axes; `shapes.sweep_over` turns them into shapes."""

    entries: float  # in a patch
    cover: float  # how many references lie over each entry
    candidates: float  # in the search window
    samples: float  # the entries at which patches are compared
    # A patch's sides follow each axis's correlation length to this power.
    following: float = field(default=0.5, kw_only=True)
    # In a volume, the octaves by which the patch is lengthened along an axis that is like time.
    lean: float = field(default=0, kw_only=True)


@dataclass(frozen=True)
class CleanPass(Pass):
    """A denoising pass, as in `kernels.shrinking.Shrinkage`. Variances are in units of noise²."""

    group: int
    kept: int
    mixes_patches: bool
    ridge: float
    flat: float
    noise: float  # the share of the noise that is still in the pass's input
    # The share of that noise that is added to the pilot. Below zero it takes off what the last
    # pass let through, which the filter would otherwise learn as signal.
    leak: float = 0
    joined: int = 1  # this many leading channels form one patch
    planes: int = 1  # this many leading channels are compared
    # Only this many leading channels are filtered; None for all.
    filtered: int | None = field(default=None, kw_only=True)
    # In a first pass: the blur of the noisy data, for matching.
    blur: float = field(default=0, kw_only=True)


@dataclass(frozen=True)
class FillPass(Pass):
    """A filling pass, as in `kernels.conditioning.Conditioning`. Variances are in units of v."""

    group: float
    solved: float
    ridge: float
    prior: float  # the weight of exp(−distance / length) in the covariance
    length: float
    pooled: float  # the weight of the covariance of patches all over the data
    doubt: float
    momentum: float  # the share of its last step by which the estimate is extrapolated first
    blur: float  # of the estimate, for matching
    busy: float  # references whose last step had less of the typical energy may be passed over
    # A reference counts as this many members of its group.
    emphasis: float = field(default=1, kw_only=True)
    # In the group's mean, its last member counts exp(−this) as much as the nearest.
    fading: float = field(default=0, kw_only=True)
    own: float = field(default=1, kw_only=True)
    power: float = field(default=0.75, kw_only=True)


@dataclass(frozen=True)
class FillPlan:
    """Passes whose settings go geometrically from `first` to `last`."""

    passes: float
    first: FillPass
    last: FillPass


# fmt: off

# Denoising. The first pass has no pilot, and so can only afford to mix a few large patches. The
# others alternate small and large patches, whose errors differ, on ever less of the noise.
#
#         entries cover cands samples group kept mixes ridge  flat    noise   leak  joined planes
QUICK_CLEANING = (
    CleanPass(64,   1,     208,   64,   16,  16,  True,   0.1,    0,      1,      0,      1,  1),
    CleanPass(64,   1,     272,   16,   32,  24,  True,   1.2,    0.075,  1,      0,      1,  1),
)
PICTURE_CLEANING = (
    CleanPass(56,   1.5,   1200,  56,   24,  20,  True,   0.06,   0,      1,      0,      1,  1),
    CleanPass(9,    0.6,   1800,  9,    20,  20,  False,  1.4,    0.01,   0.92,   -0.07,  1,  1),
    CleanPass(21,   1.2,   400,   21,   28,  12,  True,   1.2,    0.013,  0.7,    0.04,   1,  1),
    CleanPass(96,   0.8,   4200,  8,    32,  16,  True,   1.8,    0.01,   0.31,   0,      1,  1),
    CleanPass(20,   0.55,  2800,  5.6,  40,  40,  False,  1.5,    0.01,   0.27,   -0.27,  1,  1),
    CleanPass(39,   1.1,   2800,  28,   60,  40,  False,  4.6,    0.03,   0.17,   0.03,   1,  1),
)
# The fainter components of colour have less detail to find, and sit out some passes.
COLOUR_CLEANING = (
    CleanPass(56,   2.2,   1200,  56,   24,  20,  True,   0.06,   0,      1,      0,      1,  3),
    CleanPass(9,    1.1,   1800,  9,    24,  20,  False,  1.4,    0.01,   0.92,   -0.07,  3,  2),
    CleanPass(21,   1.2,   400,   21,   28,  12,  True,   1.2,    0.013,  0.7,    0.04,   1,  1, filtered=1),
    CleanPass(96,   1.1,   2800,  8,    32,  16,  True,   1.3,    0.01,   0.31,   0,      1,  2, filtered=2),
    CleanPass(15,   0.55,  2800,  5.6,  40,  40,  False,  1.5,    0.01,   0.31,   -0.17,  1,  2),
    CleanPass(39,   0.6,   4200,  28,   76,  40,  False,  4.6,    0.03,   0.17,   0.03,   1,  2),
)
VOLUME_CLEANING = (
    CleanPass(200,  1.7,   1600,  100,  72,  24,  True,   0.1,    0,      1,      0,      1,  1, lean=4, following=2.2, blur=0.6),
    CleanPass(14,   0.6,   5600,  14,   20,  20,  True,   0.57,   0.025,  1,      0.01,   1,  1, lean=-6, following=0.89),
    CleanPass(19,   0.62,  2400,  19,   12,  12,  False,  1.8,    0.033,  0.8,    0.05,   1,  1, lean=-5, following=1.3),
    CleanPass(47,   1.7,   5600,  6,    32,  20,  True,   3.1,    0.01,   0.48,   0.05,   1,  1, lean=-3, following=0),
    CleanPass(64,   1.2,   5600,  32,   40,  40,  False,  2.2,    0.043,  0.31,   -0.14,  1,  1, lean=6, following=0.8),
    CleanPass(75,   1.3,   5600,  18,   32,  28,  False,  10,     0.12,   0.13,   -0.24,  1,  1, lean=-5.1, following=0.8),
)
# A cube's faint components have their edges where the strong ones do, so some passes join them.
SPECTRAL_CLEANING = (
    CleanPass(25,   1.5,   360,   25,   48,  8,   True,   0.08,   0,      1,      0,      6,  1),
    CleanPass(9,    0.9,   1200,  9,    24,  24,  False,  0.8,    0,      1,      0,      4,  1),
    CleanPass(64,   1,     2200,  9,    48,  48,  False,  3,      0.045,  0.6,    0,      2,  1),
    CleanPass(18,   1.5,   2800,  16,   48,  48,  True,   2.5,    0.045,  0.53,   0,      1,  1),
    CleanPass(9,    1.5,   110,   9,    96,  32,  False,  13,     0,      0.16,   0,      9,  1),
)

# Filling, with a fifth of the entries observed. Early estimates are too rough to match far, so the
# search starts narrow and the ridge high; then the search widens and more patches are solved.
#
#        entries cover cands samples group solved ridge prior length pooled doubt momentum blur busy
PICTURE_FILLING = FillPlan(
    8,
    FillPass(80,  1,     500,   16,  48,  5,   0.8,     0.02,   0.3,   0.008,  0.003,   0.85,  1,     0.25),
    FillPass(64,  1,     2800,  16,  26,  26,  0.0069,  0.078,  0.3,   0.2,    0.011,   0.6,   0,     0.25),
)
QUICK_PICTURE_FILLING = FillPlan(
    4,
    FillPass(64,  0.6,   240,   9,   44,  4,   0.8,     0.06,   1.4,   0,      0.011,   1.2,   1,     0.3),
    FillPass(64,  0.8,   640,   9,   40,  8,   0.015,   0.06,   3,     0,      0.011,   0.7,   0.5,   0.3),
)
VOLUME_FILLING = FillPlan(
    8,
    FillPass(52,  0.7,   560,   13,  34,  4.6, 0.3,     0.018,  1,     0.02,   0.04,    0.52,  0.7,   0.5, following=0.9, emphasis=6.2, fading=1.3, own=0.5, power=0.54),
    FillPass(96,  1,     2400,  13,  36,  29,  0.01,    0.018,  0.2,   0.03,   0.001,   0.95,  0.6,   0.5, following=0.9, emphasis=3.1, fading=1.3, own=0.5, power=0.54),
)
# Motion takes longer to settle than a volume does, so a clip gets more and lighter passes.
CLIP_FILLING = FillPlan(
    10.8,
    FillPass(52,  0.7,   1000,  18,  38,  3.3, 0.18,    0.025,  1,     0.025,  0.04,    0.6,   0.7,   0.35, following=0.9),
    FillPass(88,  1.1,   5600,  16,  36,  13,  0.01,    0.03,   0.2,   0.04,   0.001,   1.1,   0.5,   0.35, following=0.9),
)
# Bands with gaps of their own learn first from the spectra of the whole cube.
SPECTRAL_FILLING = FillPlan(
    10,
    FillPass(38,  0.36,  190,   96,  58,  8,   0.03,    0.05,   2,     1.6,    0.011,   0.65,  0,     0.4),
    FillPass(56,  0.6,   1600,  54,  52,  20,  0.005,   0.024,  2,     0.05,   0.011,   0.65,  0.5,   0.4),
)
# Where a clip stands still, a patch long in time does best; where it moves, a flat one, which finds
# its like in other frames. Passes take turns, and end with the first of these.
VOLUME_LEANS = (-3.3, 2.3)
# A patch must reach well past a hole, and the patches like it seldom have gaps to fill.
HOLE_FILLING = FillPlan(
    4,
    FillPass(64,  1.1,   360,   20,  72,  2,   0.03,    0.05,   1.7,   0,      0.006,   0.2,   1,     0),
    FillPass(121, 1.5,   2800,  36,  64,  3,   0.004,   0.2,    2.9,   0,      0.006,   0.45,  1,     0),
)

# fmt: on

# β of the Kaiser window with which denoised patches are blended.
TAPER = 1.7

# The presets are for this observed share. Sparseness is its ratio to the real one, up to a limit.
PRESET_SHARE, MOST_SPARSENESS = 0.2, 6.7
# Settings vary as sparseness to these powers. With fewer observed entries a patch must be larger
# to hold enough of them; with more, the start is good and the priors say more than a group.
SPARSER = {"entries": 0.5, "candidates": 0.5, "solved": 0.5, "group": 0.25, "momentum": -0.25}
DENSER = {"passes": 0.35, "entries": 0.4, "cover": -0.25, "group": 0.15, "following": 0.5}
DENSER |= {"solved": 0.2, "prior": -0.5, "length": -2}
DENSER_FIRST_RIDGE = 3
# With few gaps, patches all over the data are mostly real, and their covariance earns this weight.
DENSE_POOLED = 0.35
# Detail finer than the spacing of observed entries acts as noise on them. So the last ridge grows
# as sparseness to the power nugget × the first of these, and the priors as that to the second.
NUGGET_POWER, PRIOR_POWER = 5, 0.5
MOST_RIDGE = 2
# What is left for a clip's last denoising pass to remove is more noise and less detail.
CLIPS_LAST_RIDGE = 2.2
# Each quality averages a fill for each of its sets of factors; their errors differ.
FILL_EFFORT: dict[str, tuple[dict[str, float], ...]] = {
    "fast": ({"passes": 0.55, "cover": 0.7, "candidates": 0.3, "solved": 0.6},),
    "balanced": ({},),
    "best": (
        {"passes": 1.2, "cover": 2, "entries": 0.6, "group": 0.9},
        {"passes": 2, "cover": 2, "group": 0.8},
        {"passes": 1.4, "cover": 1.6, "entries": 1.8, "group": 1.5},
    ),
}
THOROUGH_CLEANING = {"cover": 4.0}
