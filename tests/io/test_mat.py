import struct
from dataclasses import replace

import numpy as np
import pytest
import scipy.io

from fastktd.io import mat
from fastktd.io.limits import bytes_needed


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "complex128"])
def test_a_class_is_kept(tmp_path, dtype):
    array = (np.arange(12).reshape(3, 4) * (1 + 1j if "complex" in dtype else 1)).astype(dtype)
    scipy.io.savemat(path := tmp_path / "in.mat", {"a": array, "text": "hello"})
    content = mat.read(path, None, bytes_needed)
    np.testing.assert_array_equal(content.data, array, strict=True)
    mat.write(target := tmp_path / "out.mat", content, ".mat")
    assert target.read_bytes() == path.read_bytes()


def test_doubles_that_matlab_stored_as_bytes_are_doubles(tmp_path):
    scipy.io.savemat(path := tmp_path / "in.mat", {"a": np.ones((3, 4), np.uint8)})
    file = bytearray(path.read_bytes())
    assert file[144] == 9  # the class: uint8
    file[144] = 6  # double
    path.write_bytes(file)
    assert mat.read(path, None, bytes_needed).data.dtype == np.float64


def test_the_pointer_to_matlab_objects_follows_them(tmp_path):
    scipy.io.savemat(path := tmp_path / "in.mat", {"a": np.ones((3, 4))})
    pointer = path.stat().st_size
    scipy.io.savemat(path, {"a": np.ones((3, 4)), "objects": "their bytes"})
    file = bytearray(path.read_bytes())
    struct.pack_into("=Q", file, 116, pointer)
    path.write_bytes(file)
    content = replace(mat.read(path, None, bytes_needed), data=np.ones((3, 4), np.float32))
    mat.write(target := tmp_path / "out.mat", content, ".mat")
    result = target.read_bytes()
    assert result[struct.unpack_from("=Q", result, 116)[0] :] == file[pointer:]
