"""Options written out again, as something that a user can paste."""

import os
import shlex
from dataclasses import replace
from pathlib import PurePath

from riata.model.options import FitOptions, flag
from riata.support.terminal import printable

_LISTS = ("ignore", "categorical", "unpenalized", "positive", "missing", "interactions")


def command_for(source: object, target: str, options: FitOptions, shareable: bool = False) -> str:
    """The command line, or the Python call if the data or an option is a Python object.

    It writes no file, so that trying it loses nothing. If `shareable`, it names no absolute path
    or cluster.
    """
    options = replace(options, save=None, report=None, out_of_fold=False)
    if shareable:
        source = _without_folder(source)
        options = replace(options, holdout=_without_folder(options.holdout), scheduler=None)
    given = options.given()
    objects = {name for name in ("holdout", "basis") if not _is_plain(given.get(name, ""))}
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if path is None or objects:
        keywords = (f", {k}={k if k in objects else repr(value)}" for k, value in given.items())
        return f"riata.fit({'data' if path is None else repr(path)}, {target!r}{''.join(keywords)})"

    words = ["riata", "fit", f"./{path}" if path.startswith("-") and path != "-" else path]
    for name, value in {"target": target, **given}.items():
        if value is True and name != "positive_class":
            words.append(flag(name))
            continue
        text = _as_list(value) if name in _LISTS else str(value)
        words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return printable(shlex.join(words))


def _without_folder(source: object) -> object:
    """A relative path gives nothing away, and works where the fit was run."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = PurePath(source)
    return (path.name or ".") if path.is_absolute() or str(path).startswith("~") else source


def _is_plain(value: object) -> bool:
    return isinstance(value, str | float)


def _as_list(value: object) -> str:
    names = map(str, value if isinstance(value, list | tuple) else [value])
    return ",".join('"' + n.replace('"', '""') + '"' if "," in n or '"' in n else n for n in names)
