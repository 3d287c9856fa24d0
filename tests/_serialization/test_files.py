import os

import pandas as pd
import pytest

import rocformula as rf

DAYS = pd.date_range("2020-03-25", periods=8)
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def fit_with_index(index):
    score = pd.Series([1, 2, 4, 6, 3, 5, 7, 8], index)
    return rf.MarkerCombination(pd.Series([0] * 4 + [1] * 4, index), score).fit("equal")


@requires_posix
def test_save_read_only_file_raises(tmp_path):
    (path := tmp_path / "fit").write_text("kept")
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        fit_with_index(DAYS).save(path)
    assert path.read_text() == "kept"


@requires_posix
@pytest.mark.parametrize("can_change_gid", [True, False])
def test_save_preserves_file_gid(tmp_path, monkeypatch, can_change_gid):
    def raise_permission_error(*_):
        raise PermissionError

    (path := tmp_path / "fit").touch()
    gids = {*os.getgroups(), *([1] if os.geteuid() == 0 else [])} - {path.stat().st_gid}
    if not gids:
        pytest.skip("this user has one group")
    os.chown(path, -1, gid := gids.pop())
    if not can_change_gid:
        monkeypatch.setattr(os, "chown", raise_permission_error)
    fit_with_index(DAYS).save(path)
    assert (path.stat().st_gid, rf.load(path).hum) == (gid, 13 / 16)


@requires_posix
def test_save_through_symlink_updates_all_links(tmp_path):
    (path := tmp_path / "fit").touch()
    (tmp_path / "hard").hardlink_to(path)
    (tmp_path / "soft").symlink_to(path)
    fit_with_index(DAYS).save(tmp_path / "soft")
    assert [rf.load(link).hum for link in tmp_path.iterdir()] == [13 / 16] * 3
