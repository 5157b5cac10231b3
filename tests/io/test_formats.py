from fastktd.io.formats import sidecars


def test_a_sidecar_that_two_pictures_share_belongs_to_neither(tmp_path):
    for name in ("a.tif", "a.tif.aux.xml", "a.TFW", "a.prj", "a.pgw", "b.tfw"):
        (tmp_path / name).touch()
    assert [p.name for p in sidecars(tmp_path / "a.tif")] == ["a.tif.aux.xml", "a.TFW", "a.prj"]
    assert [p.name for p in sidecars(tmp_path / "a.png")] == ["a.pgw"]
    assert sidecars(tmp_path / "a.npy") == []
