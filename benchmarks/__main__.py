"""Time Riata against its peers, and write the results as tables and a chart."""

import argparse
import compileall
import json
import secrets
import time
from pathlib import Path

from benchmarks import BUILD, ROOT, files, report
from benchmarks.processes import PEERS
from benchmarks.runner import Options, Runner
from benchmarks.workloads import select

_START, _END = "<!-- results -->\n", "<!-- end of results -->\n"


def _peers(text):
    names = () if text == "none" else tuple(text.split(","))
    if unknown := set(names) - set(PEERS):
        raise argparse.ArgumentTypeError(f"no peer {unknown.pop()!r}: choose from {list(PEERS)}")
    return names


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for action in (run, prepare, publish):
        parsers[action] = command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        command.add_argument("--scale", type=float, default=1.0, help="below 1, smaller inputs")
    option = parsers[run].add_argument
    option("only", nargs="*", help="suites, workloads or globs; by default, all")
    option("--list", action="store_true", help="name the workloads and run nothing")
    option("--peers", type=_peers, help="names with commas between, or none; by default, all")
    option("--no-equal-accuracy", action="store_true", help="time the peers at defaults only")
    option("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a fresh one")
    option("--patience", type=float, default=1.0, help="multiplies the caps on the peers")
    option = parsers[publish].add_argument
    option("--page", type=Path, help=f"replace what follows {_START.strip()} in this page")
    option("--table", type=Path, help="write every workload's figures to this CSV file")
    option("--chart", type=Path, help="draw the chart to this file")
    return parser


def _results_file(scale):
    return BUILD / ("results.json" if scale == 1 else f"results-{scale:g}.json")


def _stored_rows(scale):
    file = _results_file(scale)
    return json.loads(file.read_text()) if file.exists() else {}


def run(arguments):
    """time workloads, and merge their rows into the results under build/"""
    try:
        workloads = select(arguments.only)
    except LookupError as error:
        raise SystemExit(str(error)) from None
    if arguments.list:
        for workload in workloads:
            print(f"{workload.name:<47} {', '.join(workload.peers)}")
        return
    scale, equal = arguments.scale, not arguments.no_equal_accuracy
    options = Options(scale, arguments.seed, arguments.peers, equal, arguments.patience)
    # An installed package has its bytecode, as the peers do, even where Python would write none.
    compileall.compile_dir(ROOT / "src", quiet=1)
    BUILD.mkdir(parents=True, exist_ok=True)
    file, fresh, start = _results_file(scale), {}, time.monotonic()
    print(f"{len(workloads)} workloads, seed {options.seed}; in brackets, each peer's excess")
    with (BUILD / "peers.log").open("w") as log, Runner(options, log) as runner:
        for workload, row in runner.run(workloads):
            print(*report.Result(workload, row).lines(), sep="\n", flush=True)
            fresh[workload.name] = row
            partial = file.with_suffix(f".{options.seed}.partial")
            partial.write_text(json.dumps(_stored_rows(scale) | {workload.name: row}))
            partial.replace(file)
    for line in report.summary(fresh):
        print(f"{line['Work']}: {line['Result']}, target {line['Target']}  [{line['Verdict']}]")
    print(f"{time.monotonic() - start:.0f} s in all; results are in {file}")


def prepare(arguments):
    """generate the large input files now, and not at their first use"""
    for name in ("million.csv", "tenth.parquet", "big.parquet", "genotypes.npy"):
        print(files.provide(name, arguments.scale), flush=True)


def publish(arguments):
    """print the stored results as Markdown, or put them in a page; draw the chart"""
    if not (rows := _stored_rows(arguments.scale)):
        raise SystemExit("there are no results yet: run `make bench`")
    tables = report.markdown(rows)
    if arguments.page:
        before, _, rest = arguments.page.read_text().partition(_START)
        arguments.page.write_text(f"{before}{_START}\n{tables}\n{_END}{rest.partition(_END)[2]}")
    else:
        print(tables)
    if arguments.table:
        report.spreadsheet(rows, arguments.table)
    if arguments.chart:
        report.chart(rows, arguments.chart)


if __name__ == "__main__":
    arguments = _parser().parse_args()
    arguments.action(arguments)
