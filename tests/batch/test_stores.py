import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner

import fastktd
from asv_benchmarks import samples
from fastktd.cli import main
from fastktd.io.zarr_store import StoredArray

TRUTH = samples.grey((300, 340))
NOISY = samples.noisy(TRUTH, 0.08)
BLOCK_ENTRIES = 160 * 160


@pytest.fixture(autouse=True)
def _small_blocks_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", BLOCK_ENTRIES)
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(main, [*command.split(), "--quality", "fast"])
    assert result.exit_code == status, result.output
    return result.output


def files(store):
    paths = (path for path in Path(store).rglob("*") if path.is_file())
    return {str(path.relative_to(store)): path.read_bytes() for path in paths}


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (80, 120)}], ids=str)
def test_an_array_is_denoised_as_in_memory(layout):
    zarr.create_array("in.zarr", data=NOISY, chunks=(40, 40), attributes={"a": 1}, **layout)
    before = files("in.zarr")
    assert "noise sigma 0.0" in run("denoise in.zarr -o out.zarr")
    result = zarr.open("out.zarr")
    assert result.metadata == zarr.open("in.zarr").metadata
    in_memory = fastktd.denoise(NOISY, quality="fast")
    assert samples.rmse(result[:], TRUTH) < 1.006 * samples.rmse(in_memory, TRUTH)
    assert files("in.zarr") == before
    assert not list(Path().glob("*.draft"))


@pytest.mark.parametrize(("version", "dtype"), [(2, ">f4"), (2, "bool"), (3, "complex64")])
def test_large_chunks_give_the_same_result_and_are_decoded_less(version, dtype, monkeypatch):
    data = np.tile(NOISY - 0.5 > 0 if dtype == "bool" else NOISY, (2, 2)).astype(dtype)
    read, regions = StoredArray.__getitem__, []

    def noting(array, region):
        if array.folder.name == "160.zarr":
            regions.append([(span.start % 160, span.stop - span.start) for span in region])
        return read(array, region)

    monkeypatch.setattr(StoredArray, "__getitem__", noting)
    for side in (40, 160):
        zarr.create_array(f"{side}.zarr", data=data, chunks=(side, side), zarr_format=version)
        run(f"denoise {side}.zarr -o out{side}.zarr --sigma 0.1")
    np.testing.assert_array_equal(zarr.open("out160.zarr")[:], zarr.open("out40.zarr")[:])
    assert all(start == 0 and length <= 160 for spans in regions[1:] for start, length in spans)
    assert len(regions) == 1 + 2 * 20  # the sample, and each block twice


def test_halos_that_were_deleted_are_made_again_for_the_data_and_a_mask(monkeypatch):
    data = np.tile(NOISY, (2, 2))[None]
    zarr.create_array("in.zarr", data=data, chunks=(1, 160, 160))
    zarr.create_array("mask.zarr", data=data > 0.8, chunks=(1, 160, 160))
    np.save("mask.npy", data > 0.8)
    with monkeypatch.context() as broken:
        broken.setattr("fastktd.blocks.plan.Plan.result", lambda *_, **__: 1 / 0)
        run("denoise in.zarr --ignore mask.zarr -o out.zarr", 1)
    halos = list(Path().glob(".*.draft/halos-*"))
    assert len(halos) == 2
    shutil.rmtree(halos[0])
    run("denoise in.zarr --ignore mask.zarr -o out.zarr")
    monkeypatch.setattr("fastktd.blocks.halos._MOST_DECODINGS", np.inf)
    run("denoise in.zarr --ignore mask.npy -o direct.zarr")
    assert files("out.zarr") == files("direct.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_image_keeps_its_metadata_and_labels_and_gets_new_levels(version):
    image = (2000 + 1000 * np.stack([NOISY, 2 * NOISY] * 3)[:5, :101, :120]).astype(np.uint16)
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space"} for n in "yx")]
    ome = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}], "omero": 1}
    root = zarr.create_group(
        "in.zarr", zarr_format=version, attributes={"ome": ome} if version == 3 else ome
    )
    root.create_array("0", data=image, chunks=(1, 32, 32))
    root.create_array("1", data=image[:, ::2, ::2], chunks=(1, 32, 32))
    root.create_array("labels/cells/0", data=image[0] > 2500)
    Path("in.zarr/notes.xml").write_text("<OME/>")
    run("denoise in.zarr -o out.zarr --report log")

    assert len(json.loads(Path("log").read_text())["sigma"]) == 5
    before, after = files("in.zarr"), files("out.zarr")
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert {name[:2] for name in changed} == {"0/", "1/"}
    assert not any("zarr" in name for name in changed)
    full, half = (zarr.open("out.zarr")[level][:] for level in "01")
    means = np.pad(full, [(0, 0), (0, 1), (0, 0)], "edge").reshape(5, 51, 2, 60, 2).mean((2, 4))
    assert np.abs(half - means).max() <= 0.5


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["", "--dtype float64"])
def test_a_dataset_names_its_own_gaps(version, dtype):
    holed = samples.dropped(TRUTH[:80, :90], 0.3)
    arrays = {"a": (("y", "x"), holed), "b": (("y", "x"), holed)}
    dataset = xr.Dataset(arrays, {"y": np.arange(80)})
    dataset.to_zarr("in.zarr", zarr_format=version, encoding={"a": {"_FillValue": -9999}})
    assert "--variable: a (80x90 float32), b (80x90 float32)" in run(
        "complete in.zarr -o o.zarr", 1
    )
    run(f"complete in.zarr -o out.zarr --variable a {dtype}")
    result = xr.open_zarr("out.zarr")
    assert result["a"].dtype == ("f8" if dtype else "f4")
    assert samples.rmse(result["a"].values, TRUTH[:80, :90]) < 0.05
    xr.testing.assert_identical(result["b"], dataset["b"])


def test_masks_may_be_stores_or_files():
    picture, gaps = (255 * TRUTH).astype(np.uint8), np.isnan(samples.dropped(TRUTH, 0.3))
    zarr.create_array("in.zarr", data=picture * ~gaps, chunks=(50, 50))
    zarr.create_array("gaps.zarr", data=gaps, chunks=(64, 64))
    np.save("gaps.npy", gaps)
    assert "--missing MASK" in run("complete in.zarr -o out.zarr", 1)
    for kind in ("zarr", "npy"):
        output = run(f"complete in.zarr --missing gaps.{kind} -o {kind}.zarr")
        assert f"filled {100 * gaps.mean():.3g}%" in output
    result = zarr.open("zarr.zarr")[:]
    np.testing.assert_array_equal(result, zarr.open("npy.zarr")[:])
    np.testing.assert_array_equal(result[~gaps], picture[~gaps])
    assert samples.rmse(result.astype(float), picture) < 10


def test_nothing_is_replaced_unasked():
    zarr.create_array("in.zarr", data=NOISY[:50, :50])
    run("enhance in.zarr -o out.zarr")
    first = files("out.zarr")
    assert "skipped" in run("enhance in.zarr -o out.zarr")
    assert "--overwrite" in run("enhance in.zarr -o out.zarr --gain 0", 1)
    zarr.open("in.zarr")[0, 0] = 5
    assert "--overwrite" in run("enhance in.zarr -o out.zarr", 1)
    assert files("out.zarr") == first
    run("enhance in.zarr -o out.zarr --gain 0 --overwrite")
    np.testing.assert_array_equal(zarr.open("out.zarr")[:], zarr.open("in.zarr")[:])

    Path("mine.zarr").mkdir()
    Path("mine.zarr/thesis.txt").touch()
    assert "not a Zarr store" in run("enhance in.zarr -o mine.zarr --overwrite", 1)
    assert Path("mine.zarr/thesis.txt").exists()


def test_a_damaged_store_fails_and_leaves_no_output():
    zarr.create_array("in.zarr", data=NOISY, chunks=(100, 100))
    Path("in.zarr/c/2/2").write_bytes(b"cut")
    output = run("denoise in.zarr -o out.zarr", 1)
    assert "failed" in output
    assert f"[0:300, 0:340] of {Path('in.zarr').absolute()}" in output
    Path("in.zarr/zarr.json").write_text("{")
    assert "cannot read it as Zarr" in run("denoise in.zarr -o out.zarr", 1)
    assert not Path("out.zarr").exists()


_KILLED_IN_THE_THIRD_BLOCK = f"""
import os, signal
import fastktd.blocks.grid
from fastktd.cli import main
from fastktd.io.zarr_store import StoredArray

def write(array, region, values, lives=[1, 1], whole=StoredArray.__setitem__):
    whole(array, region, values if lives else values + 1)
    lives.pop() if lives else os.kill(os.getpid(), signal.SIGKILL)

fastktd.blocks.grid.BLOCK_ENTRIES, StoredArray.__setitem__ = {BLOCK_ENTRIES}, write
main("denoise in.zarr -o out.zarr --quality fast --threads 1".split())
"""


# With the larger chunks it is killed while it sets the halos aside.
@pytest.mark.parametrize(("side", "note"), [(40, "carried on after 2 of"), (160, "noise sigma")])
def test_a_killed_run_is_carried_on(side, note):
    data = np.tile(NOISY, (2, 2))
    data[:, :400] = data[:250] = 0  # the first blocks write no chunk
    zarr.create_array("in.zarr", data=data, chunks=(side, side))
    killed = subprocess.run([sys.executable, "-c", _KILLED_IN_THE_THIRD_BLOCK], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert not Path("out.zarr").exists()
    assert note in run("denoise in.zarr -o out.zarr")
    run("denoise in.zarr -o whole.zarr")
    assert files("out.zarr") == files("whole.zarr")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_curved_grid_and_bounds_are_not_taken_for_data(version):
    field = (("y", "x"), NOISY[:40, :50])
    coordinates = {"lat": field, "y": ("y", np.arange(40), {"bounds": "edges"})}
    dataset = xr.Dataset({"a": field, "edges": (("y", "side"), np.ones((40, 2)))}, coordinates)
    dataset.to_zarr("in.zarr", zarr_format=version)
    assert "Consolidated" not in run("denoise in.zarr --dtype float64 -o out.zarr")
    assert xr.open_zarr("out.zarr")["a"].dtype == np.float64


@pytest.mark.parametrize("rest", ["-o out.tif", "--format tiff -o out"])
def test_another_format_is_refused(rest):
    zarr.create_array("in.zarr", data=NOISY)
    assert "only be written as a Zarr store" in run(f"denoise in.zarr {rest}", 2)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("text", "gap"), [("NaN", np.nan), ("-Infinity", -np.inf), ("-9", -9)])
def test_a_fill_value_may_be_spelled_out(version, text, gap):
    data = TRUTH[:40, :40].copy()
    data[5:8, 5:8] = gap
    zarr.create_array("in.zarr", data=data, attributes={"_FillValue": text}, zarr_format=version)
    run("complete in.zarr -o out.zarr")
    assert samples.rmse(zarr.open("out.zarr")[:], TRUTH[:40, :40]) < 0.02


@pytest.mark.parametrize("verb", ["complete", "denoise"])
@pytest.mark.parametrize(
    ("side", "stored", "cause"), [(100, 0, "only 0"), (100, 1, "only 1"), (10**7, 0, "memory")]
)
def test_a_vast_array_that_holds_next_to_nothing_is_refused(verb, side, stored, cause):
    array = zarr.create_array("in.zarr", shape=(10**7, 10**7), chunks=(side, side), dtype="f4")
    if stored:
        array[0, 0] = 1
    assert cause in run(f"{verb} in.zarr -o out.zarr", 1)
    assert not Path("out.zarr").exists()
