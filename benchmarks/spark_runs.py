"""Timed runs on Spark. Each has a process of its own, so that its memory and start-up are its own too."""

import json
import os
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
from pyspark.sql import SparkSession

import meterlens as ml
from meterlens.spark.session import session_for

DEPTH = 20


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def shuffled_bytes(session):
    executors = session.sparkContext._jsc.sc().statusStore().executorList(False)
    return sum(executors.apply(number).totalShuffleWrite() for number in range(executors.size()))


def peak_mib(process_id):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1]) / 2**10


def costs(small_file, file):
    """Starting includes a first, small job, in which the executors import their libraries."""
    session, seconds = timed(lambda: session_for(f"local-cluster[{os.cpu_count()},1,1024]"))
    figures = {"start": seconds + timed(lambda: ml.segment(small_file, k=5, spark=session))[1]}

    def command(analysis):
        with tempfile.TemporaryDirectory() as out:
            ml.write(analysis(file, spark=session), out, format="parquet")

    for name, analysis in (("clean", ml.clean), ("segment", partial(ml.segment, k=5))):
        before = shuffled_bytes(session)
        figures[name] = timed(partial(command, analysis))[1]
        figures["shuffled bytes"] = shuffled_bytes(session) - before
    return figures | {"JVM MiB": peak_mib(session.sparkContext._gateway.proc.pid), "Python MiB": peak_mib(os.getpid())}


def mllib_forest(session, file, trees):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.feature import VectorAssembler

    table = session.read.parquet(file)
    features = VectorAssembler(inputCols=[c for c in table.columns if c not in ("customer_id", "label")], outputCol="x")
    forest = RandomForestClassifier(
        featuresCol="x", numTrees=trees, maxDepth=DEPTH, maxMemoryInMB=1024, cacheNodeIds=True, seed=0
    )
    return Pipeline(stages=[features, forest]).fit(table)


def forests(small_file, file, test_file, trees):
    from pyspark.ml.functions import vector_to_array
    from sklearn.metrics import average_precision_score

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.driver.memory": "6g", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()

    def our_forest(session, file, trees):
        return ml.outage_train(file, method="poscc", smote_ratio=0, trees=trees, depth=DEPTH, spark=session)

    for fit in (our_forest, mllib_forest):
        fit(session, small_file, 2)
    ours, our_seconds = timed(lambda: our_forest(session, file, int(trees)))
    peer, peer_seconds = timed(lambda: mllib_forest(session, file, int(trees)))
    test = pl.read_parquet(test_file)
    scored = test.select("customer_id", "label").join(ml.outage_score(ours, test).scores, on="customer_id")
    # MLlib would send its whole forest to every task, which takes longer than a single one needs for the scoring.
    answers = peer.transform(session.read.parquet(test_file).coalesce(1))
    labels, chances = zip(*answers.select("label", vector_to_array("probability")[1]).collect(), strict=True)
    session.stop()
    return {
        "meterlens": {"seconds": our_seconds, "AP": average_precision_score(scored["label"], scored["probability"])},
        "MLlib": {"seconds": peer_seconds, "AP": average_precision_score(labels, chances)},
    }


if __name__ == "__main__":
    print(json.dumps({"costs": costs, "forests": forests}[sys.argv[1]](*sys.argv[2:])))
