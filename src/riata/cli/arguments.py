"""The command line's grammar. It imports nothing heavy, so that --help is instant."""

import argparse
import csv
from collections.abc import Callable
from typing import NoReturn

from riata import __version__
from riata.support.errors import InputError

_START = """\
To start:
  riata example diabetes > diabetes.csv
  riata fit diabetes.csv --target y --save model.json
  riata predict model.json diabetes.csv --interval 0.9"""

_FILE = (
    "a CSV, Parquet, Excel, Stata, SPSS, SAS or svmlight file; a folder or glob; - for "
    "standard input"
)
_MODEL = "a file from riata fit --save"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parser() -> argparse.ArgumentParser:
    """An option that is not given stays out of the result, so that each default has one home."""
    top = _Parser(
        prog="riata",
        description="Exact, fast regularized regression, from a table to a model you can trust.",
        epilog=_START,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"riata {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose, describe in (
        ("fit", "fit a model to a table, with its held-out error and a verdict", _fit),
        ("predict", "score new rows with a saved model", _predict),
        ("explain", "show what each column adds to each row's prediction", _explain),
        ("evaluate", "measure a saved model on new outcomes, and say whether to refit", _evaluate),
        ("export", "write a saved model as SQL, or as a Python module", _export),
        ("invert", "read a calibration backwards: the x that gives each measured y", _invert),
        ("inspect", "show how each column of a file is read", _inspect),
        ("example", "print an example table", _example),
        ("bound", "the chance that a bad model makes no training error", _bound),
    ):
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        describe(command)
    return top


def _fit(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="FILE", help=_FILE)
    command.add_argument("--target", metavar="COL", help="the column to predict")
    command.add_argument(
        "--like", metavar="MODEL", help="use this saved model's target and options"
    )

    add = command.add_argument_group("output").add_argument
    add("--save", metavar="FILE", help="write the model as JSON, for riata predict")
    add("--report", metavar="FILE", help="write a self-contained HTML report")
    add("--json", action="store_true", help="print JSON in place of the summary")

    add = command.add_argument_group(
        "model (by default, the best of a line, curves and pairs)"
    ).add_argument
    add(
        "--penalty",
        metavar="NAME",
        help="lasso, ridge, elastic-net, group-lasso, relaxed, adaptive or none. Default auto: "
        "lasso or ridge, whichever cross-validates better",
    )
    add("--lambda", dest="lam", type=float, metavar="X", help="the penalty's strength; else tuned")
    add("--l1-ratio", type=float, metavar="X", help="the elastic net's share of L1 penalty")
    add("--radius", type=float, metavar="X", help="bound the standardized coefficients' norm")
    add("--rule", choices=["min", "1se"], help="1se: the most penalized fit that is as good")
    add("--metric", metavar="NAME", help="tune by loss, mae, error_rate, auc or concordance")
    add(
        "--degree",
        type=_number_or_text(int),
        metavar="N|auto",
        help="of each number's polynomial, up to 100; 1 is a straight line",
    )
    add(
        "--basis",
        choices=["auto", "polynomial", "gaussian", "spline"],
        help="for the last two, --degree is the number of functions",
    )
    add(
        "--loss",
        metavar="NAME[:X]",
        help="such as squared, logistic, poisson, gamma, tweedie:1.6, negative_binomial, huber or "
        "quantile:0.9. Default auto: classes for text or two values, else squared",
    )
    add("--interactions", type=_names, metavar="auto|none|A:B,C:D", help="pairs of columns")
    add(
        "--positive-class", metavar="LABEL", help="of two classes, the one to model; or the --event"
    )
    add("--threshold", type=float, metavar="X", help="predict that class above this probability")
    add("--log-target", action="store_true", help="model the target's logarithm")

    columns = command.add_argument_group("columns (A,B is a list of names)")
    add = columns.add_argument
    _add_list(add, "--ignore", "leave these out")
    _add_list(add, "--categorical", "treat these as categories, whatever they hold")
    _add_list(add, "--unpenalized", "never shrink these")
    add(
        "--positive",
        nargs="?",
        const=True,
        type=_names,
        metavar="A,B",
        help="allow no negative coefficient for these, or for any number",
    )
    add("--weights", metavar="COL", help="each row's weight")
    add("--counts", metavar="COL", help="how many identical rows each row stands for")
    add("--offset", metavar="COL", help="a known part of each row's score")
    add("--exposure", metavar="COL", help="what each count is a rate of, such as years insured")
    add("--event", metavar="COL", help="whether the target, a time, ended in the event")
    add("--start", metavar="COL", help="with --event, when each row came to be at risk")
    add("--strata", metavar="COL", help="with --event, groups with their own baseline hazard")

    add = command.add_argument_group("held-out error").add_argument
    add("--groups", metavar="COL|none", help="keep each group in one fold; default: any subject id")
    add("--time", metavar="COL|none", help="predict from earlier rows; default: a series' dates")
    add(
        "--holdout",
        type=_number_or_text(float),
        metavar="FRACTION|FILE",
        help="test on this share of the rows, or on a second file",
    )
    add("--folds", type=int, metavar="K", help="default 10; from 3 to 30")
    add("--seed", type=int, metavar="N", help="for shuffling the folds; default 0")
    add("--tolerance", type=float, metavar="X", help="report the share of predictions within X")
    add("--scheduler", metavar="ADDRESS", help="read and reduce the files on this Dask cluster")
    add("--threads", type=int, metavar="N", help="use at most this many cores")
    add("--stability", type=int, metavar="N", help="count the lasso's choices over N subsamples")
    add("--selection-intervals", action="store_true", help="95%% intervals for a lasso's terms")
    add("--out-of-fold", metavar="FILE", help="write each row's held-out prediction as CSV")
    _reading(command)


def _predict(command: argparse.ArgumentParser) -> None:
    add = _row_by_row(command)
    add("--interval", type=float, metavar="LEVEL", help="add lower and upper, at a level like 0.9")
    add(
        "--band",
        choices=["confidence", "prediction"],
        help="of an unpenalized fit: the t interval for the mean, or for a new outcome",
    )
    add("--times", type=_numbers, metavar="T,U", help="after --event: add survival to these times")


def _explain(command: argparse.ArgumentParser) -> None:
    add = _row_by_row(command)
    add("--row", type=int, metavar="N", help="only this row, counting from 1")
    add("--plot", metavar="FILE", help="draw a row's waterfall as PNG, SVG or PDF, in place of CSV")
    add("--class", dest="label", metavar="LABEL", help="of several, the one to explain")


def _invert(command: argparse.ArgumentParser) -> None:
    add = _row_by_row(command)
    add("--interval", type=float, metavar="LEVEL", help="default 0.95")
    add("--replicates", type=int, metavar="N", help="each value is the mean of N readings")
    add("--by", metavar="COL", help="rows with one label here are readings of one sample")


def _row_by_row(command: argparse.ArgumentParser) -> Callable[..., object]:
    """What the commands share that write a row of CSV for each row of a file."""
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="FILE", help=_FILE)
    _add_list(add, "--keep", "copy these columns to the output")
    add("--out", metavar="FILE", help="write the CSV here, not to standard output")
    _reading(command)
    return add


def _evaluate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("models", nargs="+", metavar="MODEL", help=f"{_MODEL}; others are compared with the first")
    add("data", metavar="FILE", help=f"with the target's column: {_FILE}")
    add("--interval", type=float, metavar="LEVEL", help="check coverage at this; default 0.9")
    add("--json", action="store_true", help="print JSON in place of the summary")
    _reading(command)


def _export(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("--to", required=True, choices=["sqlite", "postgres", "duckdb", "python"])
    add("--table", metavar="NAME", help="for SQL: the table or view with the rows")
    _add_list(add, "--keep", "for SQL: select these columns too, such as a key")
    add("--out", metavar="FILE", help="write it here, not to standard output")


def _inspect(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="FILE", help=_FILE)
    add("--json", action="store_true", help="print JSON in place of the table")
    _add_list(add, "--ignore", "leave these columns out")
    _add_list(add, "--categorical", "treat these columns as categories, whatever they hold")
    _reading(command)


def _example(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "name",
        choices=["rents", "diabetes", "cosine", "falling-ball"],
        help="the target is the last column",
    )


def _bound(command: argparse.ArgumentParser) -> None:
    command.epilog = (
        "The bound H(1 - epsilon)^n assumes n independent rows from the distribution of interest, "
        "H models that were fixed before the rows were seen, and a fit with no training error."
    )
    add = command.add_argument
    add("--models", type=_count, required=True, metavar="H", help="how many models there are")
    add("--epsilon", type=float, required=True, help="the error rate above which a model is bad")
    add("--json", action="store_true", help="print JSON")
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("--n", "--rows", dest="n", type=_count, help="print the bound for this many rows")
    add("--delta", type=float, help="print the rows needed to bring the bound down to this")


def _reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading (worked out from the file unless given)").add_argument
    add("--separator", metavar="CHAR", help="one character, tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--header-row", type=int, metavar="N", help="the line of column names; 0 for none")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or position")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024")
    _add_list(
        add,
        "--missing",
        "further marks for a gap; COL=MARK for one column; '' keeps -999 as a value",
    )


def _add_list(add: Callable[..., object], flag: str, purpose: str) -> None:
    add(flag, type=_names, action="extend", metavar="A,B", help=purpose)


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _names(text: str) -> list[str]:
    """Split as a line of CSV, so that quotes protect a comma in a name."""
    try:
        return [name for name in next(csv.reader([text], skipinitialspace=True)) if name]
    except csv.Error:
        return [text]


def _number_or_text(number: Callable[[str], float]) -> Callable[[str], float | str]:
    def convert(text: str) -> float | str:
        try:
            return number(text)
        except ValueError:
            return text

    return convert


def _count(text: str) -> float:
    """A whole number of any size, or one written like 1e6."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None
