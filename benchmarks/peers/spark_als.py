"""Spark's ALS on centred ratings, in local mode, once for each penalty. Reports its best.

train, test: Parquet files of user, item and rating. rank, penalties (such as 0.05,0.1): settings.
The time is that of one fit and its predictions, with the session started and the data cached.
It needs pyspark, psutil and Java. The peak memory that the harness shows leaves Java out.
"""

import tempfile
import time

import psutil
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from benchmarks.adapter import arguments, report


def java_seconds():
    """The processor time of Spark's own process."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


given = arguments()
with tempfile.TemporaryDirectory() as scratch:
    options = {
        "spark.driver.memory": "6g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": scratch,
        "spark.sql.shuffle.partitions": given["threads"],
    }
    spark = SparkSession.builder.master(f"local[{given['threads']}]").config(map=options)
    spark = spark.getOrCreate()
    train, test = (spark.read.parquet(given[part]) for part in ("train", "test"))
    mean, low, high = train.agg(sql.mean("rating"), sql.min("rating"), sql.max("rating")).first()
    train = train.withColumn("rating", sql.col("rating") - mean).cache()
    train.count()

    runs = []
    for penalty in map(float, given["penalties"].split(",")):
        start, used = time.perf_counter(), java_seconds()
        blocks = int(given["threads"])
        model = ALS(
            rank=int(given["rank"]),
            regParam=penalty,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
            seed=0,
        ).fit(train)
        guess = sql.nanvl("prediction", sql.lit(0.0)) + mean
        error = sql.least(sql.greatest(guess, sql.lit(low)), sql.lit(high)) - sql.col("rating")
        rmse = model.transform(test).agg(sql.sqrt(sql.mean(error**2))).first()[0]
        runs.append((rmse, time.perf_counter() - start, java_seconds() - used, penalty))
    spark.stop()

report(**dict(zip(("rmse", "seconds", "cpu_seconds", "penalty"), min(runs), strict=True)))
