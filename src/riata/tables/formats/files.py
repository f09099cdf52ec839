"""From a path, directory, glob or "-" to local files, and from a file to UTF-8 lines."""

import codecs
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from riata.support.errors import InputError
from riata.tables.block import some
from riata.tables.limits import MAX_LINE_BYTES, check_expansion

# Large enough for Polars to use every core; its cells take up to ten times as much memory.
CHUNK_BYTES = 16 << 20
# A last chunk shorter than this joins the one before, so that a footer is never split.
_TAIL_BYTES = 1 << 16
_TABLE_NAME = (
    r"(?i).*\.(csv|tsv|tab|txt|data?|part|parquet|pq|xls[xmb]?|ods|svmlight|svm|libsvm"
    r"|dta|z?sav|por|sas7bdat|xpt)(\.gz)?"
)
# What spreadsheets and instruments write. Offered all it knows, the detector picks oddities.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"]
_ENCODINGS += [f"cp{page}" for page in (932, 949, *range(1250, 1257))]
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True, eq=False)
class File:
    """A regular local file, its name in messages, and the values of its key=value folders."""

    path: Path
    name: str
    partition: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return self.path.stat().st_size


def find_files(source: str | os.PathLike[str]) -> list[File]:
    """The files that a source names, in natural order."""
    name = os.fspath(source)
    if name == "-":
        return [_spooled(sys.stdin.buffer, "standard input")]
    path = Path(os.path.expanduser(name))
    if name and path.is_dir():
        seen = [file for file in path.rglob("*") if _is_shown(file, path)]
        found = [file for file in seen if re.fullmatch(_TABLE_NAME, file.name)]
        # Beside other tables, a .txt file is a description.
        found = [file for file in found if file.suffix.lower() != ".txt"] or found
        others = some(sorted(repr(file.name) for file in {*seen} - {*found}))
        notes = (f"Left out files that are not tables: {others}.",) if others else ()
        files = [File(file, str(file), _partition(file.relative_to(path)), notes) for file in found]
    elif path.is_file():
        return [File(path, name)]
    elif name and path.exists():
        with path.open("rb") as pipe:
            return [_spooled(pipe, name)]
    elif "://" in name:
        raise InputError(f"{name} is not a local file. Download it first.")
    else:
        matches = [Path(match) for match in glob.glob(str(path), recursive=True) if name]
        files = [File(file, str(file), _partition(file)) for file in matches if file.is_file()]
    if not files:
        raise InputError(f"There is no {'table in' if path.is_dir() else 'file'} {name!r}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def _is_shown(file: Path, root: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(root).parts)
    return not hidden and file.is_file()


def _partition(file: Path) -> dict[str, str]:
    from urllib.parse import unquote

    pairs = (folder.partition("=") for folder in file.parts[:-1] if "=" in folder)
    return {
        key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs
    }


def _spooled(stream: BinaryIO, name: str) -> File:
    """A pipe can be read only once, so it is copied to a private file for as long as needed."""
    with tempfile.NamedTemporaryFile(prefix="riata-", delete=False) as copy:
        file = File(Path(copy.name), name)
        weakref.finalize(file, file.path.unlink, missing_ok=True)
        shutil.copyfileobj(stream, copy)
    return file


@dataclass(frozen=True)
class Chunk:
    """Whole lines in UTF-8, each ending in a line feed, and their share of the file."""

    data: bytes
    first_line: int
    lines: int
    last: bool
    share: float
    notes: tuple[str, ...]


def read_chunks(file: File, encoding: str | None) -> Iterator[Chunk]:
    """The text of a plain or gzipped file, cut between records."""
    line, carried, decoder = 1, b"", _Decoder(file.name, encoding)
    for raw, last, share in _read_bytes(file):
        data = carried + decoder.to_utf8(raw, last, line)
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if last:
            data, carried = _line_feeds(data.rstrip(b"\x1a\0")), b""
            data += b"" if data.endswith(b"\n") else b"\n"
        else:
            end = _record_end(data)
            data, carried = _line_feeds(data[:end]), data[end:]
        if len(carried) > MAX_LINE_BYTES:
            raise InputError(
                f"Line {line:,} of {file.name} is over the limit of {MAX_LINE_BYTES >> 20} MB."
            )
        if data:
            lines = data.count(b"\n")
            yield Chunk(data, line, lines, last, share, decoder.notes)
            line += lines


def _read_bytes(file: File) -> Iterator[tuple[bytes, bool, float]]:
    size, total = file.size, 0
    with file.path.open("rb") as disk:
        packed = disk.peek(2)[:2] == b"\x1f\x8b"
        stream = gzip.GzipFile(fileobj=disk) if packed else disk
        try:
            ahead, last = b"", False
            while not last:
                raw = ahead + stream.read(CHUNK_BYTES)
                raw += stream.readline(_TAIL_BYTES)  # So as not to end inside a character,
                raw += stream.read(len(raw) % 2 if b"\0" in raw[-4:] else 0)  # nor in UTF-16.
                ahead = stream.read(_TAIL_BYTES)
                last = len(ahead) < _TAIL_BYTES
                total += len(raw) + (len(ahead) if last else 0)
                whole = total * size / max(disk.tell(), 1) if packed else size
                check_expansion(size, whole, file.name)
                raw += ahead if last else b""
                yield raw, last, len(raw) / max(whole, 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{file.name} is damaged or cut short: {error}.") from None


def _line_feeds(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    # A file converted twice ends its lines with CR CR LF.
    data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
    # Where lines end in LF, a rare CR is inside a cell: Python's writer leaves it unquoted.
    is_rare = b"\r" in data and 10 * data.count(b"\r") < data.count(b"\n")
    return data.replace(b"\r", b" " if is_rare else b"\n")


def _record_end(data: bytes) -> int:
    """The end of the last line that is outside quotes, or of the last line if that is unclear."""
    mark = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(mark, 0, len(data) - (mark == b"\r")) + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    while quotes % 2 and end > max(last - (1 << 20), 0):
        start = data.rfind(mark, 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', start, end), start
    return last if quotes % 2 or not end else end


class _Decoder:
    """Turns a file's successive bytes into UTF-8."""

    def __init__(self, source: str, encoding: str | None) -> None:
        self.notes: tuple[str, ...] = ()
        self._source, self._encoding = source, encoding
        self._decoder: codecs.IncrementalDecoder | None = None

    def to_utf8(self, raw: bytes, last: bool, line: int) -> bytes:
        if self._encoding is None:
            if raw.isascii() and b"\0" not in raw:
                return raw
            self._encoding = self._detect(raw)
        self._decoder = self._decoder or codecs.getincrementaldecoder(self._encoding)()
        try:
            return self._decoder.decode(raw, last).encode()
        except UnicodeError as error:
            line += raw.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"Line {line:,} of {self._source} is not {self._encoding} text. "
                "Give the right encoding, such as --encoding cp1252."
            ) from None

    def _detect(self, raw: bytes) -> str:
        from chardet import detect

        # The library judges text as prose, so it is shown the cells with accents, not the digits.
        start = raw.rfind(b"\n", 0, int((np.frombuffer(raw, np.uint8) > 127).argmax())) + 1
        end = raw.find(b"\n", start + _SAMPLE_BYTES) + 1 or len(raw)
        cells = re.split(rb'[\n\r\t;,"]', raw[start:end])
        sample = (
            raw if b"\0" in raw else b"\n".join(dict.fromkeys(c for c in cells if not c.isascii()))
        )
        if (found := detect(sample, include_encodings=_ENCODINGS)["encoding"]) is None:
            raise InputError(
                f"{self._source} is not CSV or other text, gzip, Parquet or a workbook. "
                "If it is text, give its --encoding."
            )
        encoding = codecs.lookup(found).name
        if not encoding.startswith("utf"):
            self.notes = (f"Read the text as {encoding}; --encoding chooses another.",)
        return encoding
