"""The three databases, each as a function from a frame and a SELECT to the rows that it gives."""

import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager

import polars as pl
import pytest

TYPES = {pl.Float64: "DOUBLE PRECISION", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def postgres_folder():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found and os.environ.get("CI"):
        pytest.fail("PostgreSQL must be installed in CI")
    if not found:
        pytest.skip("PostgreSQL is not installed")
    return os.path.dirname(os.path.realpath(found))


@contextmanager
def postgres():
    """A server of its own, on a free port of the loopback address."""
    import psycopg

    programs, user = postgres_folder(), "nobody" if os.geteuid() == 0 else None  # It refuses root.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port, password = probe.getsockname()[1], os.urandom(12).hex()
        probe.close()
        with open(f"{folder}/password", "w") as file:
            file.write(password)

        def run(program, *arguments):
            command = [f"{programs}/{program}", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        login = ["-U", "riata", "-A", "scram-sha-256", f"--pwfile={folder}/password"]
        run("initdb", *login, "-E", "UTF8", "--locale=C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c jit=off"
        run("pg_ctl", "-o", settings, "-l", f"{folder}/log", "-w", "start")
        try:
            address = f"host=127.0.0.1 port={port} user=riata password={password} dbname=postgres"
            with psycopg.connect(address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, name="new rows"):
        kinds = TYPES | {pl.Datetime: "TIMESTAMP", pl.Date: "DATE"}
        columns = (f"{quoted(c.name)} {kinds.get(type(c.dtype), 'TEXT')}" for c in frame)
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(name)}")
        self.connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
        if self.dialect == "duckdb":
            self.connection.register("source", frame.to_arrow())
            self.connection.execute(f"INSERT INTO {quoted(name)} SELECT * FROM source")
            return
        if self.dialect == "sqlite":
            frame = frame.with_columns(pl.col(pl.Datetime, pl.Date).cast(pl.String))
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * frame.width)
        insert = f"INSERT INTO {quoted(name)} VALUES ({marks})"
        self.connection.cursor().executemany(insert, frame.rows())

    def query(self, statement):
        cursor = self.connection.execute(statement)
        names = [column[0] for column in cursor.description]
        return dict(zip(names, map(list, zip(*cursor.fetchall(), strict=True)), strict=True))

    def predict(self, model, frame):
        self.load(frame.with_columns(place=pl.int_range(pl.len(), dtype=pl.Int64)))
        found = self.query(model.export(self.dialect, "new rows", keep="place"))
        order = sorted(range(frame.height), key=found.pop("place").__getitem__)
        return {name: [values[row] for row in order] for name, values in found.items()}


@pytest.fixture(scope="session", params=["sqlite", "postgres", "duckdb"])
def database(request):
    import duckdb

    opened = {
        "sqlite": lambda: closing(sqlite3.connect(":memory:")),
        "postgres": postgres,
        "duckdb": lambda: duckdb.connect(config={"autoinstall_known_extensions": False}),
    }
    with opened[request.param]() as connection:
        yield Database(request.param, connection)
