"""Refits on a local Dask cluster equal refits in one process: python benchmarks/dask_refits.py"""

import joblib
import pandas as pd
from dask.distributed import Client, LocalCluster, get_task_stream

import bayes_logreg as blr


def tables():
    result = blr.Model("passed ~ hours", blr.study_hours()).steadiness()
    return result.refits, result.widening


if __name__ == "__main__":
    alone = tables()
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with (
        cluster,
        Client(cluster),
        get_task_stream() as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        shared = tables()
    for first, second in zip(alone, shared, strict=True):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    print(
        f"Identical, from {len(tasks.data)} tasks on "
        f"{len({t['worker'] for t in tasks.data})} workers."
    )
