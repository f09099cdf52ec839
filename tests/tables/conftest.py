import pytest

from riata.tables import ReadOptions, read_table


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Reads text as a file. Keywords go to `read_table` or to its options."""

    def read(content, **keywords):
        own = {k: keywords.pop(k) for k in ("schema", "ignore", "keep", "expect") if k in keywords}
        return read_table(write(content), ReadOptions(**keywords), **own)

    return read
