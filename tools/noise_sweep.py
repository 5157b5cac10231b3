"""Blind denoising of many kinds of simulated data, from faint noise to heavy.

    python -m tools.noise_sweep [PATTERN ...] [--seeds N] [--quality fast]

Each line is a scene and a sensor, and gives the gain in dB over the noisy input at each level of
noise. For white noise, the gain over being told sigma follows in brackets. The exit status is 1 if
any result is over 1 dB worse than its input.
"""

import argparse
import sys
import zlib
from fnmatch import fnmatch

import numpy as np

import fastktd
from tools.sensors import SCENES, SENSORS

LEVELS = (2, 5, 12, 30)
WORST_ALLOWED = -1.0
_SEEN_BY = {
    "white": " ".join(SCENES),
    "faint": "smooth_field",
    "clipped": "photo grey text phantom",
    "photons": "photo grey stars cells cell_slice signal cube video galaxies",
    "speckle": "grey drawing coins",
    "coil": "grey volume phantom diffusion",
    "resampled": "photo grey close_up shapes volume brick blank",
    "compressed": "photo close_up grey text",
    "camera": "photo close_up objects",
    "camera_jpeg": "photo close_up objects",
}
KINDS = [f"{scene}/{sensor}" for sensor, scenes in _SEEN_BY.items() for scene in scenes.split()]


def case(kind, level, seed=0):
    """The truth and the noisy data."""
    scene, sensor = kind.split("/")
    rng = np.random.default_rng([zlib.crc32(kind.encode()), level, seed])
    return [a.astype(np.float32) for a in SENSORS[sensor](SCENES[scene](rng), level, rng)]


def gain(result, other, truth):
    """How many dB nearer to `truth` the `result` is than the `other`."""
    ours, theirs = (np.mean(np.square(a - truth, dtype=float)) for a in (result, other))
    return float(10 * np.log10(theirs / ours))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help="scene/sensor, with wildcards")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--quality", default="balanced")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    options, gains = {"quality": arguments.quality, "threads": arguments.threads}, []
    for kind in (k for k in KINDS if any(fnmatch(k, p) for p in arguments.patterns)):
        for seed in range(arguments.seeds):
            line = f"{kind:24}"
            for level in LEVELS:
                truth, data = case(kind, level, seed)
                result = fastktd.denoise(data, **options)
                gains.append(gain(result, data, truth))
                line += f"{gains[-1]:+7.2f}"
                if kind.endswith("/white"):
                    line += (
                        f" ({gain(result, fastktd.denoise(data, level, **options), truth):+.2f})"
                    )
            print(line, flush=True)
    print(f"{len(gains)} cases: mean {np.mean(gains):+.2f} dB, worst {min(gains):+.2f} dB")
    return int(min(gains) < WORST_ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
