"""Run the asv benchmarks: compare two commits, or check that every benchmark still runs."""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from asv.results import iter_results

ROOT = Path(__file__).resolve().parent.parent
# Times and peak memory vary from run to run. Errors do not, and 1% of an RMSE is 0.09 dB.
_FACTOR, _RMSE_FACTOR = 1.1, 1.01
# An RMSE below this is float32's rounding.
_EXACT = 1e-6


class Asv:
    """The project's asv configuration, with results kept in `folder` and so never stale."""

    def __init__(self, folder: Path) -> None:
        settings = json.loads((ROOT / "asv.conf.json").read_text())
        for key in ("repo", "benchmark_dir", "env_dir"):
            settings[key] = str(ROOT / settings[key])
        self.results, self._config = folder / "results", folder / "asv.conf.json"
        self._config.write_text(json.dumps(settings | {"results_dir": str(self.results)}))
        self.variables: dict[str, str] = {}
        if not (Path.home() / ".asv-machine.json").exists():  # or else asv stops to ask
            self("machine", "--yes", quiet=True)

    def __call__(self, *arguments: str, quiet: bool = False) -> int:
        return subprocess.call(
            [sys.executable, "-m", "asv", *arguments, "--config", str(self._config)],
            env=os.environ | self.variables,
            stdout=subprocess.DEVNULL if quiet else None,
        )

    def errors(self, commit: str) -> dict[str, float]:
        """Every RMSE that was measured at `commit`, by benchmark and case."""
        found: dict[str, float | None] = {}
        for results in iter_results(str(self.results)):
            for name in results.get_all_result_keys():
                if results.commit_hash == commit and ".track_rmse" in name:
                    params = results.get_result_params(name)
                    values = results.get_result_value(name, params)
                    found |= dict(zip(_cases(name, params), values, strict=True))
        return {case: value for case, value in found.items() if value is not None}


def _cases(name: str, params: list[list[str]]) -> Iterator[str]:
    """The names by which asv selects a benchmark's cases."""
    for case in itertools.product(*params):
        yield f"{name}({', '.join(case)})" if case else name


def _commit(name: str) -> str:
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if found.returncode:
        raise argparse.ArgumentTypeError(f"{name!r} names no commit")
    return found.stdout.strip()


def compare(asv: Asv, options: argparse.Namespace) -> int:
    """Fail if HEAD is slower than BASE, needs more memory, has a worse RMSE or breaks."""
    # Peak memory would count compilation, so kernels are compiled first, into a cache that
    # outlives the installations. Its entries are named by their source.
    asv.variables["NUMBA_CACHE_DIR"] = str(ROOT / ".asv" / "kernels")
    warm_up = rf"^(?=.*\.peakmem_)(?=.*(?:{options.bench}))"
    for commit in (options.base, options.head):
        print(f"Installing {commit[:8]} and compiling its kernels", flush=True)
        asv("run", f"{commit}^!", "--quick", "--dry-run", "--bench", warm_up, quiet=True)
    failed = asv(
        *("continuous", options.base, options.head, "--bench", options.bench),
        *("--factor", str(options.factor), "--interleave-rounds", "--show-stderr"),
    )
    before, after = asv.errors(options.base), asv.errors(options.head)
    for case in sorted(before.keys() & after.keys()):
        if after[case] > max(_RMSE_FACTOR * before[case], _EXACT):
            print(f"WORSE RMSE: {case}: {before[case]:.4g} -> {after[case]:.4g}")
            failed = 1
    return failed


def check(asv: Asv, options: argparse.Namespace) -> int:
    """Run each benchmark once on the working tree, in this environment; fail if any raises."""
    asv.variables["ASV_PYTHONPATH"] = str(ROOT)
    run = ("run", "--environment", f"existing:{sys.executable}", "--quick", "--show-stderr")
    if options.every_case:
        return asv(*run, "--bench", options.bench)
    if failed := asv(*run, "--bench", "just-discover"):
        return failed
    found = json.loads((asv.results / "benchmarks.json").read_text())
    del found["version"]
    firsts = [next(_cases(name, benchmark["params"])) for name, benchmark in found.items()]
    chosen = "|".join(re.escape(case) for case in firsts if re.search(options.bench, case))
    return asv(*run, "--bench", f"^(?:{chosen})$")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    comparing, checking = (
        commands.add_parser(action.__name__, help=action.__doc__) for action in (compare, check)
    )
    for command, action in ((comparing, compare), (checking, check)):
        command.set_defaults(action=action)
        command.add_argument("--bench", default=".", help="a regular expression for their names")
    comparing.add_argument("base", type=_commit)
    comparing.add_argument("head", type=_commit, nargs="?", default="HEAD")
    comparing.add_argument(
        "--factor", type=float, default=_FACTOR, help="the ratio that fails (%(default)s)"
    )
    checking.add_argument("--every-case", action="store_true", help="not only the first parameters")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return int(options.action(Asv(Path(folder)), options) != 0)


if __name__ == "__main__":
    sys.exit(main())
