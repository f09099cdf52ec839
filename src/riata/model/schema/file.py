"""Writing and reading the model file."""

import os
import re
from pathlib import Path

import msgspec

from riata.model.schema.record import FORMAT, VERSION, Record
from riata.support.errors import InputError
from riata.support.files import PathName, atomic_write

# A ridge model of a million columns takes about a third of this.
MAX_FILE_BYTES = 1 << 30


def _readable(record: Record) -> bytes:
    """Indented JSON in which each list of numbers takes one line."""
    text = msgspec.json.format(msgspec.json.encode(record), indent=1)
    # A line break is never inside a JSON string, so this cannot touch anyone's text.
    return re.sub(rb"\[\n[-+0-9.e,\n ]+\]", lambda found: b"".join(found[0].split()), text)


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


def write_record(record: Record, path: PathName) -> None:
    with atomic_write(path) as file:
        file.write(_readable(record) + b"\n")


def damaged(path: PathName, error: Exception) -> InputError:
    why = str(error)[:200].rstrip(".")
    return InputError(f"{os.fspath(path)} is damaged: {why}. Fit the model again.")


def read_record(path: PathName) -> Record:
    """Of any version so far."""
    name = os.fspath(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # A pipe's is 0.
            wanted = 0 if size > MAX_FILE_BYTES else size or MAX_FILE_BYTES + 1
            text = file.read(wanted).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if max(size, len(text)) > MAX_FILE_BYTES:
        raise InputError(f"{name} is over {MAX_FILE_BYTES >> 30} GB, the limit for a model file.")
    if FORMAT.encode() not in text:
        raise InputError(f"{name} is not a Riata model. Make one with: riata fit --save FILE.")
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise ValueError("its format or version is not stated")
        if header.version <= VERSION:
            return msgspec.json.decode(text, type=Record)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{name} has format version {header.version}, but this Riata reads up to version "
        f"{VERSION}. Upgrade Riata."
    )
