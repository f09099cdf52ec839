"""Atomic writes, and the checks on output paths."""

import errno

import pytest

from riata import InputError
from riata.support.files import atomic_write, check_output


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_the_old_file_and_no_other(failure, tmp_path):
    (path := tmp_path / "a.txt").write_text("old")

    def write():
        with atomic_write(path) as file:
            file.write(b"new")
            raise failure

    with pytest.raises(type(failure)):
        write()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_links_and_permissions_survive(tmp_path):
    (path := tmp_path / "a.txt").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_input_is_recognized_under_any_name(tmp_path):
    (path := tmp_path / "a.csv").touch()
    (link := tmp_path / "link").symlink_to(path)
    for source in (path, link, tmp_path, str(tmp_path / "*.csv")):
        with pytest.raises(InputError, match="also an input"):
            check_output(path, [source])
    with pytest.raises(InputError, match="does not exist"):
        check_output(tmp_path / "absent" / "b.csv")
