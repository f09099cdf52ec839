"""Spark MLlib: one lasso fit to a Parquet file. Starting and warming the JVM are not timed."""

import os
import shutil

from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.sql import SparkSession

from benchmarks.peers import CORES

if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    raise ImportError("Spark needs Java")


def stream(problem):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(problem.folder),
    }
    session = SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()

    def fit(table):
        names = [name for name in table.columns if name != "y"]
        rows = VectorAssembler(inputCols=names, outputCol="features").transform(table)
        return LinearRegression(labelCol="y", regParam=0.01, elasticNetParam=1.0).fit(rows)

    fit(session.read.parquet(problem.file).limit(100_000))
    return lambda: fit(session.read.parquet(problem.file)), None
