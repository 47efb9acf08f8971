"""Spark's ALS on centred ratings, in local mode, once for each penalty. Reports its best.

train, test: Parquet files of user, item and rating. rank, penalties (such as 0.05,0.1): settings.
The time is that of one fit and its predictions, with the session started and the data cached.
"""

import tempfile
import time

from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from benchmarks.adapter import arguments, report

given = arguments()
with tempfile.TemporaryDirectory() as scratch:
    options = {
        "spark.driver.memory": "6g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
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
        start = time.perf_counter()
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
        runs.append((rmse, time.perf_counter() - start, penalty))
    spark.stop()

rmse, seconds, penalty = min(runs)
# Java's threads are another process's, so its processor time is taken to be the wall time.
report(rmse=rmse, seconds=seconds, cpu_seconds=seconds * blocks, penalty=penalty)
