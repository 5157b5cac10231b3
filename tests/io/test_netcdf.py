"""NetCDF and HDF5: CF's conventions, and all else kept."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

from tests.batch.making import noisy, rmse, scattered, smooth

VERSIONS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"]
TRUTH, LAND = smooth(6, 30, 40), np.tri(30, 40, -18, bool)
CLOUDS = scattered(6, 30, 40, share=0.1)


def save_sea(path, version):
    with netCDF4.Dataset(path, "w", format=version) as file:
        file.title = "sea"
        for name, length in {"time": None, "y": 30, "x": 40, "ends": 2}.items():
            file.createDimension(name, length)
        time = file.createVariable("time", "f8", "time")
        time.setncatts({"units": "days since 2020-01-01", "bounds": "spans"})
        time[:] = np.arange(6)
        file.createVariable("spans", "f8", ("time", "ends"))[:] = np.arange(6)[:, None] + [0, 1]
        file.createVariable("shore", "i1", ("x", "y"))[:] = np.tri(30, 40, -12).T
        file["shore"].flag_values = [0, 1]
        group = file.createGroup("deep") if version == "NETCDF4" else file
        for owner, name, kind in ((file, "sst", "f4"), (group, "packed", "i2")):
            zlib = version == "NETCDF4"
            field = owner.createVariable(name, kind, ("time", "y", "x"), zlib=zlib, fill_value=-999)
            if kind == "i2":
                field.setncatts({"scale_factor": -0.0025, "add_offset": 120.0})
            field.actual_range = [0.0, 1.0]
            field[:] = np.ma.array(TRUTH, mask=CLOUDS | LAND)


def fields(path):
    with netCDF4.Dataset(path) as file:
        groups = [file, *file.groups.values()]
        return {name: v[:] for group in groups for name, v in group.variables.items()}


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("version", VERSIONS)
def test_clouds_are_filled_and_land_stays(run, monkeypatch, version, blocks):
    save_sea("a.nc", version)
    if blocks:
        monkeypatch.setattr("fastktd.io.limits.memory", lambda: 10**5)
        monkeypatch.setattr("fastktd.io.netcdf._CHUNK_BYTES", 1 << 12)
    assert ("in blocks" in run("complete a.nc -o out")) == blocks
    before, after = fields("a.nc"), fields("out/a.nc")
    for name in ("sst", "packed"):
        assert (after[name].mask == LAND).all()
        assert np.abs(after[name] - TRUTH).max() < 8
        assert (after[name] == before[name]).all()
    assert all((after[name] == before[name]).all() for name in ("time", "spans", "shore"))
    with netCDF4.Dataset("out/a.nc") as file:
        assert (file.title, file.data_model) == ("sea", version)
        assert file.dimensions["time"].isunlimited()
        assert version != "NETCDF4" or file["sst"].filters()["zlib"]
        np.testing.assert_allclose(
            file["sst"].actual_range, [after["sst"].min(), after["sst"].max()]
        )


@pytest.mark.parametrize("mask", ["shore", "shore=1", "a.nc:shore"])
def test_a_mask_in_the_file_is_matched_by_dimension(run, mask):
    save_sea("a.nc", "NETCDF4")
    run(f"complete a.nc --variable sst --ignore {mask} -o out")
    after = fields("out/a.nc")
    assert (after["sst"].mask == (CLOUDS | LAND) & np.tri(30, 40, -12, bool)).all()
    assert (after["packed"].mask == CLOUDS | LAND).all()


def test_packed_values_never_wrap_and_sigma_is_in_real_units(run):
    rain = np.clip(noisy(smooth(40, 40, low=-50, high=300), 10, float), 0, 254 * 0.8)
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        field = file.createVariable(
            "rain", "i1", [file.createDimension(d, 40) for d in "yx"], fill_value=-1
        )
        field.set_auto_maskandscale(False)
        field[:] = (rain / 0.8).round().astype(np.uint8).view(np.int8)
        field.setncatts({"_Unsigned": "true", "scale_factor": 0.8})
    assert "sigma 10" in run("denoise a.nc --sigma 10 -o out")
    run("enhance a.nc --gain 2 -o crisp")
    for path in ("out/a.nc", "crisp/a.nc"):
        assert 1 < np.abs(xr.load_dataset(path).rain.values - rain).max() < 120


def test_plain_hdf5_keeps_its_tree_and_no_trace_of_what_was_masked(run):
    data = noisy(smooth(40, 40), 3, np.float32)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("scan/data", data=data, compression="gzip", chunks=(16, 16))
        file["scan"].attrs["who"], file["scan/note"], file["holes"] = (
            "me",
            "text",
            scattered(40, 40),
        )
        file["link"] = h5py.SoftLink("/scan/data")
        chunks = [file["link"].id.read_direct_chunk((y, 0))[1] for y in (0, 16, 32)]
    run("complete a.h5 --missing holes -o out")
    with h5py.File("out/a.h5") as file:
        assert ((file["link"][:] != data) == scattered(40, 40)).all()
        assert rmse(file["link"][:], data) < 4
        assert (file["link"].compression, file["scan"].attrs["who"]) == ("gzip", "me")
        assert file["scan/note"][()] == b"text"
    assert not any(chunk[-40:] in Path("out/a.h5").read_bytes() for chunk in chunks)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_cut_file_is_refused(run, version):
    save_sea("whole.nc", version)
    for lost in (8, 5000):
        Path("a.nc").write_bytes(Path("whole.nc").read_bytes()[:-lost])
        said = run("complete a.nc -o out", status=1)
        assert "cut short" in said or "truncated" in said


def test_a_vast_variable_that_stores_nothing_is_refused(run):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**7, 10**7), "f4", chunks=(100, 100))
    assert "stores next to none" in run("denoise a.h5 -o out", status=1)


def test_one_variable_goes_to_another_format_in_real_units(run):
    save_sea("a.nc", "NETCDF4")
    assert "choose one with --variable" in run("complete a.nc -o b.npy", status=1)
    run("complete a.nc --variable deep/packed -o b.npy")
    np.testing.assert_allclose(np.load("b.npy"), np.where(LAND, np.nan, TRUTH), atol=8)
