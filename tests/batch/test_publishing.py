"""Outputs appear whole or not at all, and no more readable than what they came from."""

import base64
import json
import os
import stat
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.io
import tifffile
import xarray as xr
import zarr
from astropy.io import fits
from PIL import Image

from fastktd.batch import publishing
from fastktd.cli.console import Console
from fastktd.io import png
from tests.batch.making import noisy, noisy_pictures, save_png, smooth, start, tree
from tests.batch.test_clips import save_clip

resource = pytest.importorskip("resource")
PICTURE, STACK = noisy(smooth(64, 64)), noisy(smooth(6, 32, 32))
WORLD = "30\n0\n0\n-30\n1000\n2000\n"


def save_map(path, driver):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 1000, 0, -30, 2000)}
    with rasterio.open(path, "w", driver, 64, 64, 1, dtype="uint8", **place) as file:
        file.write(PICTURE, 1)


def save_hdf5_mat(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("a", data=STACK).attrs["MATLAB_class"] = np.bytes_("uint8")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_netcdf(path, version, **layout):
    field = xr.DataArray(STACK.astype(np.float32), name="a")
    field.to_netcdf(path, format=version, encoding={"a": layout})


MAKERS = {
    "a.csv": lambda path: pd.DataFrame(PICTURE).to_csv(path),
    "a.parquet": lambda path: pd.DataFrame(PICTURE).to_parquet(path),
    "classic.nc": lambda path: save_netcdf(path, "NETCDF3_CLASSIC"),
    "a.nc": lambda path: save_netcdf(path, "NETCDF4", zlib=True, chunksizes=(2, 16, 16)),
    "a.fits": lambda path: fits.writeto(path, STACK),
    "a.fits.gz": lambda path: fits.writeto(path, STACK),
    "a.fits.fz": lambda path: fits.CompImageHDU(STACK).writeto(path),
    "a.png": lambda path: save_png(path, PICTURE),
    "a.jpg": lambda path: Image.fromarray(PICTURE).save(path),
    "a.tif": lambda path: tifffile.imwrite(path, STACK),
    "deflated.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib"),
    "map.tif": lambda path: save_map(path, "GTiff"),
    "cog.tif": lambda path: save_map(path, "COG"),
    "map.png": lambda path: save_map(path, "PNG"),
    "a.npy": lambda path: np.save(path, STACK),
    "a.npz": lambda path: np.savez(path, STACK),
    "a.mat": lambda path: scipy.io.savemat(path, {"a": STACK}),
    "hdf5.mat": save_hdf5_mat,
    "a.nii": lambda path: nibabel.Nifti1Image(STACK, np.eye(4)).to_filename(path),
    "a.nii.gz": lambda path: nibabel.Nifti1Image(STACK, np.eye(4)).to_filename(path),
    "a.mp4": lambda path: save_clip(path, STACK),
    "a.mkv": lambda path: save_clip(path, STACK, "ffv1", sound=None),
    "a.avi": lambda path: save_clip(path, STACK, "ffv1", sound=None),
    "a.zarr": lambda path: zarr.create_array(path, data=PICTURE),
    "shards.zarr": lambda path: zarr.create_array(
        path, data=PICTURE, chunks=(16, 16), shards=(64, 64)
    ),
}


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, "") for name in MAKERS] + [(name, "--dtype uint16") for name in ("a.tif", "hdf5.mat")],
)
def test_a_disk_that_fills_at_any_byte_fails_the_file(run, name, options):
    MAKERS[name](name)
    line = f"denoise {name} --sigma 10 --threads 1 {options} -o"
    run(line, "whole")
    size = max(map(len, tree("whole").values()))
    for room in (0, size // 2, size - 1):
        with room_for(room):
            assert "failed: File too large" in run(line, "out", status=1)
        assert not list(Path("out").glob("[!.]*"))
    assert "skipped" not in run(line, "out")
    assert tree("out").keys() == tree("whole").keys()


def test_an_error_that_a_writer_drops_is_noticed(run, monkeypatch):
    def careless(path, content, suffix):
        with suppress(OSError):
            path.write_bytes(bytes(5000))
        return []

    save_png("a.png", PICTURE)
    monkeypatch.setattr(png, "write", careless)
    with room_for(4999):
        assert "File too large" in run("enhance a.png -o out", status=1)
    assert not tree("out")


@pytest.mark.parametrize("name", ["map.png", "a.zarr"])
def test_everything_is_synced_before_it_has_its_name(run, monkeypatch, name):
    def fsync(descriptor):
        if not Path("out", name).exists():
            synced.add(os.fstat(descriptor).st_ino)

    synced = set()
    MAKERS[name](name)
    monkeypatch.setattr(os, "fsync", fsync)
    run(f"enhance {name} -o out")
    assert {path.stat().st_ino for path in Path("out").rglob("*")} <= synced


@pytest.mark.parametrize("name", ["map.png", "a.tif", "a.zarr"])
@pytest.mark.parametrize(("given", "denied"), [(0o700, 0o077), (0o750, 0o027), (0o555, 0o022)])
def test_an_output_is_no_more_readable_than_its_input(run, monkeypatch, name, given, denied):
    def publish(publisher, draft, *rest, real=publishing.Publisher.publish):
        assert mode(draft.parent) == 0o700
        real(publisher, draft, *rest)

    MAKERS[name](name)
    Path(name).chmod(given)
    monkeypatch.setattr(publishing.Publisher, "publish", publish)
    run(f"enhance {name} --preview -o out")
    for path in Path("out").rglob("[!.]*"):
        assert mode(path) == (0o777 if path.is_dir() else 0o666) & ~denied


@pytest.mark.parametrize(
    ("name", "before"), [("a.png", 0o600), ("a.png", 0o664), ("a.zarr", 0o700)]
)
def test_a_replaced_output_keeps_its_permissions(run, name, before):
    MAKERS[name](name)
    run(f"enhance {name} -o out")
    Path("out", name).chmod(before)
    run(f"enhance {name} --gain 2 -o out --overwrite")
    assert mode(f"out/{name}") == before


def test_sidecars_go_along_count_as_input_and_leave_with_their_output(run):
    save_png("in/a.png", PICTURE)
    Path("in/a.pgw").write_text(WORLD)
    assert "a.pgw" not in run("enhance in -o out")
    assert tree("out").keys() == {"a.png", "a.pgw"}
    Path("out/a.png.aux.xml").write_text("<PAMDataset/>")  # as a viewer leaves it
    assert "skipped" in run("enhance in -o out")
    Path("in/a.pgw").write_text(WORLD.replace("1000", "5000"))
    assert "--overwrite" in run("enhance in -o out", status=1)
    run("enhance in -o out --overwrite")
    assert "5000" in Path("out/a.pgw").read_text()
    Path("out/a.pgw").unlink()
    assert "--overwrite" in run("enhance in -o out", status=1)
    run("enhance in -o out --overwrite")
    Path("in/a.pgw").unlink()
    run("enhance in -o out --overwrite")
    assert tree("out").keys() == {"a.png"}


def test_a_sidecar_of_something_else_is_not_lost(run):
    save_png("in/a.png", PICTURE)
    Path("out").mkdir()
    for name in ("a.pgw", "a.shp", "a.prj"):
        Path("out", name).write_text("mine")
    assert "a.pgw exists" in run("enhance in -o out", status=1)
    run("enhance in -o out --overwrite")
    assert tree("out").keys() == {"a.png", "a.shp", "a.prj"}


def test_a_run_waits_for_the_one_that_has_the_output_and_says_so(run, monkeypatch):
    def tell(console, target, real=Console.waiting_for):
        real(console, target)
        assert not target.exists()
        told.set()

    def hold():
        with publishing.Publisher(False, print).claim(Path("out/a.png")):
            held.set()
            told.wait(60)

    save_png("a.png", PICTURE)
    held, told = threading.Event(), threading.Event()
    monkeypatch.setattr(publishing, "_QUIET_TRIES", 2)
    monkeypatch.setattr(Console, "waiting_for", tell)
    threading.Thread(target=hold).start()
    held.wait()
    assert "Waiting for another run" in run("enhance a.png -o out")


def test_another_run_may_make_the_output_folder_during_planning(run, monkeypatch):
    def is_dir(path, real=Path.is_dir):
        answer = real(path)
        if path == Path("out") and not answer:
            path.mkdir()
        return answer

    save_png("in/a.png", PICTURE)
    monkeypatch.setattr(Path, "is_dir", is_dir)
    assert "->" in run("enhance in -o out")


# Forking a process that has loaded the kernels makes the two runs start together.
TWICE = """
import os, sys
import fastktd.blocks.grid
from fastktd.cli import main

fastktd.blocks.grid.BLOCK_ENTRIES = 100 * 100
line = "denoise in --sigma 10 --quality fast --threads 1 -o".split()
main([*line, "alone"], standalone_mode=False)
for attempt in range(int(sys.argv[1])):
    for _ in range(2):
        if not os.fork():
            main([*line, f"twice{attempt}"])
    assert os.wait()[1] == os.wait()[1] == 0
"""


@pytest.mark.parametrize("kind", ["store", "folder"])
def test_two_runs_at_once_both_end_whole(run, kind):
    attempts = 3
    if kind == "store":
        zarr.create_array("in/a.zarr", data=noisy(smooth(300, 300)), chunks=(25, 25))
    else:
        noisy_pictures("in", 20)
    process = start("-c", TWICE, str(attempts))
    printed = process.communicate(timeout=600)[0]
    assert process.returncode == 0, printed[-2000:]
    assert printed.count("->") == (1 + attempts) * len(list(Path("in").iterdir()))  # each once
    for attempt in range(attempts):
        assert tree(f"twice{attempt}") == tree("alone")


def test_what_version_0_1_recorded_is_honoured(run):
    # Inputs, and the outputs, ledger and receipt that it made of them.
    stored = json.loads(Path(__file__).with_name("stored_0_1.json").read_text())
    for name, text in stored.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(base64.b64decode(text))
        os.utime(name, (10**9, 10**9))
    line = "denoise in --sigma 2 --ignore mask.png -o out"
    assert run(line).count("skipped: ") == 2
    assert run(f"{line} --nodata 0", status=1).count("--overwrite") == 2
