"""Memmaps and Dask collections give the same picks as the rows in memory."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from influsub_al.query import shortlist


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def cluster(client):
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


@pytest.fixture
def big():
    rows = np.random.default_rng(0).normal(size=(20_000, 8)).astype("f4")
    return np.vstack([rows, rows[:5000]])


def test_memmap_in_blocks(learner, big, picks, tmp_path, monkeypatch):
    expected = picks(learner, big, 30, epsilon=0.2)
    np.save(tmp_path / "pool.npy", big)
    monkeypatch.setattr(shortlist, "BLOCK_ROWS", 3001)
    np.testing.assert_array_equal(
        picks(learner, np.load(tmp_path / "pool.npy", "r"), 30, epsilon=0.2), expected
    )


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge(), None])
def test_dask_array(learner_for, table, big, picks, cluster, model):
    learner = learner_for(model, *table) if model else learner_for(LogisticRegression())
    lazy = da.from_array(big, chunks=(2100, 3))
    positions, rows = learner.query(lazy, n_instances=30, random_state=0)
    np.testing.assert_array_equal(positions, picks(learner, big, 30, epsilon=0.1))
    np.testing.assert_array_equal(rows, big[positions])


def test_dask_frame_with_empty_partitions(learner_for, table, big, picks, cluster):
    frame = pd.DataFrame(big).add_prefix("x").assign(part=np.arange(len(big)) // 5000)
    lazy = dd.from_pandas(frame, npartitions=10).query("part != 1").drop(columns="part")
    frame = frame.query("part != 1").drop(columns="part")
    learner = learner_for(LogisticRegression(), pd.DataFrame(table[0]).add_prefix("x"), table[1])
    positions, rows = learner.query(lazy, n_instances=30, random_state=0)
    np.testing.assert_array_equal(positions, picks(learner, frame, 30, epsilon=0.1))
    pd.testing.assert_frame_equal(rows, frame.iloc[positions])


def test_worker_killed_mid_query_and_only_shortlists_reach_the_client(
    learner_for, table, big, picks, cluster, tmp_path
):
    client_pid, marker, seen_here = os.getpid(), tmp_path / "killed", []

    def die_once(rows):
        if os.getpid() == client_pid:
            seen_here.append(len(rows))
        elif not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    learner = learner_for(make_pipeline(FunctionTransformer(die_once), LogisticRegression()), *table)
    positions = picks(learner, da.from_array(big, chunks=(2500, 8)))
    assert marker.exists()
    assert max(seen_here) < len(big) / 5
    np.testing.assert_array_equal(positions, picks(learner, big))


def test_bad_value_on_a_worker_is_named(learner, big, cluster):
    big[-1, 0] = np.nan
    with pytest.raises(ValueError, match=r"cannot predict X: .*NaN"):
        learner.query(da.from_array(big, chunks=(10_000, 8)))
