"""Folders, and the promise that nothing is lost."""

import errno
import json
import os
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from fastktd import running
from fastktd.batch import runner
from fastktd.io import limits, png
from fastktd.runtime import cache
from tests.batch import making
from tests.batch.making import noisy, noisy_pictures, save_png, scattered, smooth, start, tree

PICTURE = noisy(smooth(24, 24))
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals")


def test_the_tree_is_mirrored_and_strays_are_listed(run):
    Path("in/été 2020").mkdir(parents=True)
    Image.fromarray(PICTURE).save("in/été 2020/Plage à midi.JPG")
    tifffile.imwrite("in/scan.TIFF", PICTURE)
    for stray in ("in/Thumbs.db", "in/._scan.TIFF"):
        Path(stray).write_bytes(b"junk")
    printed = run("denoise in -o out --report log.jsonl")
    assert set(tree("out")) == {"été 2020/Plage à midi.JPG", "scan.TIFF"}
    assert "Thumbs.db: skipped" in printed
    assert "%|" not in printed  # no bar without a terminal
    lines = {
        Path(r["input"]).name: r
        for r in map(json.loads, Path("log.jsonl").read_text().splitlines())
    }
    assert lines["Thumbs.db"]["status"] == lines["._scan.TIFF"]["status"] == "skipped"
    assert lines["scan.TIFF"]["sigma"] == pytest.approx([10], rel=0.25)


def test_masks_pair_by_name(run):
    truth = smooth(24, 24).astype(np.uint8)
    for name, gaps in {"a/x": scattered(24, 24), "b/x": scattered(24, 24).T}.items():
        save_png(f"in/{name}.png", truth * ~gaps)
        Path(f"in/masks/{name}").parent.mkdir(parents=True)
        np.save(f"in/masks/{name}.npy", gaps)
    save_png("in/alone.png", truth)
    assert "no mask named alone" in run("complete in --missing in/masks -o out", status=1)
    assert set(tree("out")) == {"a/x.png", "b/x.png"}
    assert all(making.rmse(making.load_png(f"out/{d}/x.png"), truth) < 4 for d in "ab")


def test_only_the_same_input_mask_and_options_are_skipped(run):
    save_png("in/a.png", PICTURE)
    np.save("mask.npy", scattered(24, 24))
    line = "complete in --missing mask.npy -o in/out"
    assert "filled" in run(line)
    made = tree("in/out")
    assert "skipped" in run(f"{line} --threads 1")
    assert "--overwrite" in run(f"{line} --nodata 0", status=1)
    assert tree("in/out") == made
    for change in (
        lambda: np.save("mask.npy", scattered(24, 24).T),
        lambda: save_png("in/a.png", PICTURE.T),
        lambda: save_png("in/out/a.png", PICTURE),
    ):
        change()
        kept = tree("in/out")
        assert "--overwrite" in run(line, status=1)
        assert tree("in/out") == kept
        assert "filled" in run(f"{line} --overwrite")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("in -o in", "overwrite an input"),
        ("in/a.png -o in/../in/a.png", "overwrite an input"),
        ("in/a.png -o link.png", "overwrite an input"),
        ("in/a.png --ignore other/a.png -o other", "overwrite an input"),
        ("in/a.png -o out --report in/a.png", "overwrite an input"),
        ("in -o out --report in/a.png", "overwrite an input"),
        ("in other -o out", "would both write"),
        ("in -o out --format png", "would both write"),
        ("in -o out.png", "must be a folder"),
        ("in/a.png -o out.bmp", "cannot write .bmp"),
    ],
)
def test_clashes_are_refused_before_work_starts(run, rest, cause):
    save_png("in/a.png", PICTURE)
    save_png("other/a.png", PICTURE)
    np.save("in/a.npy", PICTURE)
    os.link("in/a.png", "link.png")
    before = tree(".")
    assert cause in run(f"denoise {rest} --overwrite", status=2)
    assert tree(".") == before


def _whole_files(folder):
    stack = noisy(smooth(6, 40, 40))
    save_png(folder / "a.png", stack[0])
    Image.fromarray(stack[0]).save(folder / "a.jpg")
    tifffile.imwrite(folder / "a.tif", stack)
    tifffile.imwrite(folder / "imagej.tif", stack, imagej=True)
    tifffile.imwrite(folder / "pages.tif", stack, metadata=None, compression="zlib")
    np.save(folder / "a.npy", stack)
    np.savez(folder / "a.npz", stack)
    scipy.io.savemat(folder / "a.mat", {"a": stack})
    for name in ("a.nii", "a.nii.gz"):
        nibabel.Nifti1Image(stack, np.eye(4)).to_filename(folder / name)
    return list(folder.iterdir())


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_truncated_files_are_refused_and_the_rest_go_on(run, kept):
    Path("in").mkdir()
    files = _whole_files(Path("in"))
    for path in files:
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    save_png("in/good.png", PICTURE)
    printed = run("denoise in -o out", status=1)
    assert all(f"{path}: failed: " in printed for path in files)
    assert set(tree("out")) == {"good.png"}


def test_a_header_that_claims_too_much_is_refused(run):
    making.png_by_hand("a.png", 900_000, 900_000, b"")
    with Path("b.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    assert run("denoise a.png b.npy -o out", status=1).count("its header claims") == 2


def test_every_reader_asks_about_memory(run, monkeypatch):
    Path("in").mkdir()
    files = _whole_files(Path("in"))
    monkeypatch.setattr(limits, "memory", lambda: 10_000)
    assert run("denoise in -o out", status=1).count("its header claims") == len(files)


class _Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(run):
    np.save("a.npy", np.array([_Trap()]))
    assert "pickled" in run("denoise a.npy -o out", status=1)
    assert not Path("unpickled").exists()


def test_a_missing_reader_names_the_install_command(run, monkeypatch):
    Path("a.nii").touch()
    monkeypatch.setitem(sys.modules, "nibabel", None)
    monkeypatch.delitem(sys.modules, "fastktd.io.nifti", raising=False)
    assert "pip install nibabel" in run("denoise a.nii -o out", status=1)


def test_a_full_disk_leaves_no_partial_file(run, monkeypatch):
    def write_half(path, content, suffix):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save_png("a.png", PICTURE)
    save_png("out/a.png", PICTURE)
    before = tree("out")
    monkeypatch.setattr(png, "write", write_half)
    assert "No space left" in run("denoise a.png -o out --overwrite", status=1)
    assert tree("out") == before


def test_a_warning_goes_on_the_line_of_its_file(run):
    picture = smooth(16, 16, 3)
    np.save("whole.npy", picture)
    picture[..., 1] = np.nan
    np.save("lacking.npy", picture)
    lines = run("complete whole.npy lacking.npy -o out").splitlines()
    assert [line.split()[0] for line in lines if "channel" in line] == ["lacking.npy"]


@posix_only
def test_control_characters_in_a_name_stay_text(run):
    save_png("in/a\x1b[2J\n.png", PICTURE)
    assert r"a\x1b[2J\n.png" in run("denoise in -o out")


@posix_only
@pytest.mark.parametrize(
    "line",
    [
        "denoise {0}.png -o {0}.png",
        "denoise {0}.png -o out.{0}",
        "denoise {0}.png --missing {0}.tif -o out",
        "denoise {0}.png --{0} -o out",
        "demo -o {0}.png",
        "warmup {0}",
        "--{0}",
    ],
)
def test_control_characters_stay_text_in_usage_errors(run, line):
    name = "a\x1b]0;title\x07"  # click would strip only the codes for colours
    save_png(f"{name}.png", PICTURE)
    printed = run(line.format(name), status=2)
    assert r"a\x1b]0;title\x07" in printed
    assert "\x1b" not in printed


def test_a_name_that_the_console_cannot_encode_is_escaped(run, monkeypatch):
    save_png("in/é写.png", PICTURE)
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    process = start("-m", "fastktd", "enhance", "in", "-o", "out", encoding="latin-1")
    assert r"é\u5199.png" in process.communicate()[0]
    assert process.returncode == 0


@pytest.fixture
def calls(monkeypatch):
    """For each call of `denoise` on a machine of 8 CPUs: its threads, and all those then in use."""
    seen, running, lock = [], [], threading.Lock()

    def denoise(task, data, keywords):
        threads = keywords["threads"]
        with lock:
            running.append(threads)
            seen.append((threads, sum(running)))
        time.sleep(0.02)
        with lock:
            running.remove(threads)
        return data

    monkeypatch.setattr("fastktd.running.run", denoise)
    monkeypatch.setattr(runner, "usable_cpus", lambda: 8)
    return seen


def test_files_share_one_budget_of_threads(run, calls):
    noisy_pictures("in", 24)
    run("denoise in --sigma 5 --threads 3 -o out")
    assert calls[0][0] == 1
    assert max(in_use for _, in_use in calls) == 3


def test_a_lone_file_gets_every_thread(run, calls):
    noisy_pictures("in", 1)
    run("denoise in --sigma 5 -o out")
    assert calls == [(8, 8)]


def test_files_that_fill_the_memory_run_one_at_a_time(run, calls, monkeypatch):
    noisy_pictures("in", 12)
    needed = limits.bytes_needed((24, 24), np.uint8)
    monkeypatch.setattr(limits, "memory", lambda: needed + 1)
    run("denoise in --sigma 5 -o out")
    assert calls == [(8, 8)] * 12


def test_compiling_is_announced_once(run, monkeypatch):
    def denoise(task, data, keywords):
        for listener in cache.on_compile:
            listener("a kernel")
        return data

    monkeypatch.setattr("fastktd.running.run", denoise)
    noisy_pictures("in", 3)
    assert run("denoise in --sigma 5 -o out").count("Compiling") == 1


def test_a_hundred_files_take_about_the_memory_of_ten(run):
    peaks = []
    for count in (1, 10, 100):  # the first loads the kernels
        noisy_pictures(f"in{count}", count, side=96)
        tracemalloc.start()
        run(f"denoise in{count} --sigma 10 --threads 1 -o out{count}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 90 * 96 * 96  # less than the extra pictures' own pixels


# Forking a process that has loaded the kernels makes each of the kills land during the work.
KILLER = """
import os, random, signal, time
from pathlib import Path
from fastktd.cli import main

line = "denoise in --quality fast --preview -o".split()
started = time.perf_counter()
main([*line, "warm", "--threads", "1"], standalone_mode=False)
started = time.perf_counter()
main([*line, "calm", "--threads", "1"], standalone_mode=False)
each = (time.perf_counter() - started) / len(os.listdir("in"))
random.seed(0)
for attempt in range(20):
    before = len(list(Path("killed").glob("[!.]*")))
    if not (child := os.fork()):
        signal.alarm(60)
        main([*line, "killed"])
    while len(list(Path("killed").glob("[!.]*"))) == before:
        assert os.waitpid(child, os.WNOHANG) == (0, 0), "the batch wrote nothing"
        time.sleep(0.001)
    time.sleep(random.uniform(0, each))
    os.kill(child, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), "the batch ended before the kill"
    for path in Path("killed").glob("[!.]*"):
        assert path.read_bytes() == Path("calm", path.name).read_bytes(), path
"""


@posix_only
def test_a_batch_killed_twenty_times_ends_like_one_left_alone(run):
    noisy_pictures("in", 120)
    killer = start("-c", KILLER)
    printed = killer.communicate(timeout=600)[0]
    assert killer.returncode == 0, printed[-2000:]
    assert "skipped" in run("denoise in --preview -o killed")
    assert tree("killed") == tree("calm")


@posix_only
def test_ctrl_c_stops_the_batch_and_leaves_no_draft(run):
    noisy_pictures("in", 300)
    line = ["-m", "fastktd", "denoise", "in", "--quality", "fast", "-o", "out"]
    process = start(*line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    next(line for line in process.stdout if "->" in line)
    process.send_signal(signal.SIGINT)
    printed = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert "Interrupted" in printed
    assert "Traceback" not in printed
    assert 0 < len(tree("out")) < 300
    assert all(name.endswith(".png") for name in tree("out"))


def test_each_array_is_prepared_once(run, monkeypatch):
    prepared, prepare = [], running.prepare
    monkeypatch.setattr(running, "prepare", lambda *a, **k: prepared.append(a) or prepare(*a, **k))
    noisy_pictures("in", 3)
    assert run("denoise in -o out").count("sigma") == len(prepared) == 3


def test_previews_are_not_inputs_to_the_next_step(run):
    making.noisy_pictures("in", 1)
    run("denoise in --preview -o clean")
    assert "skipped: a preview" in run("enhance clean -o crisp")
    assert list(making.tree("crisp")) == ["000.png"]


@pytest.mark.parametrize(("dtype", "clipped"), [("uint8", 1), ("float16", 1), ("int32", 0)])
def test_values_that_a_dtype_cannot_hold_get_a_note(run, dtype, clipped):
    data = smooth(20, 20)
    data[:5] = 70_000
    np.save("a.npy", data)
    assert run(f"enhance a.npy --dtype {dtype} -o out").count("clipped 25% of") == clipped


def test_overruling_a_nodata_tag_gets_a_note(run):
    tifffile.imwrite("a.tif", PICTURE, extratags=[(42113, "s", 0, "255")])
    assert "255 counts as data" in run("enhance a.tif --nodata 0 -o b.tif")
    assert "counts as data" not in run("enhance a.tif --nodata 255 -o c.tif")
