"""Fit `fastktd.noise.spectrum.WEIGHTS`; takes a few minutes.

    python -m tools.noise_weights [CAPTURE_real.jpg ...]

Each case is denoised with several fixed shares of correlated noise. The weights are those whose
shares gain the most, where a result that is worse than its input counts several times over.
Real captures may join the simulated ones. Each needs its truth beside it, as CAPTURE_mean.jpg.
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
from PIL import Image
from scipy.optimize import minimize

import fastktd
from fastktd.noise import spectrum
from tools.noise_sweep import case, gain

SHARES = np.array([0, 0.85, 1.75])
CAMERAS = ("camera", "camera_jpeg")
# For each kind: how many cases, their weight and their lowest level. The shapes have a grain of
# their own, which only louder noise can be told from.
CASES = {
    **{f"{scene}/{s}": (24, 3, 2) for scene in ("close_up", "objects") for s in CAMERAS},
    **{f"photo/{sensor}": (24, 1, 2) for sensor in CAMERAS},
    **{f"{scene}/compressed": (12, 3, 2) for scene in ("photo", "grey", "close_up")},
    **{f"{s}/resampled": (12, 1, 2) for s in ("photo", "grey", "objects", "grey_objects", "brick")},
    **{f"{s}/resampled": (6, 4, 8) for s in ("shapes", "colour_shapes", "volume", "blank")},
    **{f"{scene}/resampled": (6, 1, 2) for scene in ("cell_slice", "gravel")},
    **{f"{scene}/white": (8, 1, 2) for scene in ("photo", "grey", "gravel", "grass", "histology")},
    **{f"{scene}/white": (4, 1, 2) for scene in ("shapes", "volume", "smooth_field")},
    **{f"{scene}/faint": (4, 0.5, 2) for scene in ("gravel", "histology", "smooth_field", "photo")},
}
CAPTURE_WEIGHT = 6
HARM = 2  # a dB lost beside the input counts this many times more
COUNTED = (-12, 6)  # dB
RIDGE = 0.05


def trial(truth, data, side):
    """The case's signs, and its gain at each of `SHARES` in a central square."""
    gains, middle = [], tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in data.shape[:2])
    for share in SHARES:
        with mock.patch.object(spectrum, "correlated_share", return_value=share) as asked:
            noise = replace(fastktd.estimate_noise(data), waves=(), extent=())
        result = fastktd.denoise(data[middle], noise, quality="fast", threads=1)
        gains.append(gain(result, data[middle], truth[middle]))
    return asked.call_args.args[0], gains


def trials(captures):
    for kind, (count, weight, lowest) in CASES.items():
        # The sweep uses seed 0.
        for seed, level in enumerate(np.geomspace(lowest, 30, count).round().astype(int), 1):
            yield *trial(*(each[:192, :192] for each in case(kind, level, seed)), 112), weight
    for name in captures:
        pair = (np.float32(Image.open(name.replace("_real", end))) for end in ("_mean", "_real"))
        yield *trial(*pair, 192), CAPTURE_WEIGHT


def achieved(weights, signs, gains):
    places = np.interp(spectrum.correlated_share(signs, weights), SHARES, range(SHARES.size))
    return (gains * np.maximum(1 - np.abs(places[:, None] - range(SHARES.size)), 0)).sum(1)


def fitted(signs, gains, importance):
    worth = gains.clip(*COUNTED)
    worth += HARM * np.minimum(worth, 0)

    def loss(weights):
        penalty = RIDGE * np.square(weights * signs.std(0)).sum()
        return penalty - np.mean(importance * achieved(weights, signs, worth))

    return minimize(loss, spectrum.WEIGHTS, method="BFGS", options={"eps": 0.01}).x


if __name__ == "__main__":
    signs, gains, importance = map(np.array, zip(*trials(sys.argv[1:]), strict=True))
    best = fitted(signs, gains, importance)
    for name, weights in (("present", spectrum.WEIGHTS), ("fitted", best)):
        found = achieved(weights, signs, gains)
        print(f"{name}: {weights.round(2)}, mean {found.mean():+.2f} dB, worst {found.min():+.2f}")
