"""Writing files so that a failure never damages what was there before."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from riata.support.errors import InputError

PathName = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathName) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block ends without an error."""
    given = Path(path).expanduser()
    if given.exists() and not given.is_file():  # A device or a pipe must not be replaced.
        with given.open("wb") as stream:
            yield stream
        return
    target = given.resolve()
    draft = target.with_name(f".riata-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def check_output(path: PathName, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    name, given = os.fspath(path), Path(path).expanduser()
    if given.is_dir() or name.endswith(("/", os.sep)):
        raise InputError(f"{name!r} is a folder. Give the name of a file to write.")
    if given.exists() and not given.is_file():
        return
    if given.exists() and any(_includes(source, given) for source in inputs):
        raise InputError(f"{name} is also an input, and would be overwritten. Choose another name.")
    folder = given.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {name}: the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (given.exists() and not os.access(given, os.W_OK)):
        raise InputError(f"Cannot write {name}: permission denied. Choose another place.")


def _includes(source: object, file: Path) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    if source == "-":
        return os.path.samestat(os.fstat(0), file.stat())
    name = os.path.expanduser(source)
    if os.path.isdir(name):
        return Path(name).resolve() in file.resolve().parents
    matches = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
    return any(os.path.exists(match) and file.samefile(match) for match in matches)
