import os
import tempfile
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from sepnb.study import PROFILES, cards, workers

CARDS = [torch.device("cuda", index) for index in (0, 2)]


def test_jobs_go_round_the_cards_and_take_the_place_that_falls_free(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with cards.least_busy(CARDS) as first:
        with cards.least_busy(CARDS) as second, cards.least_busy(CARDS) as third:
            assert [first, second, third] == [*CARDS, CARDS[0]]
        with cards.least_busy(CARDS) as fourth:
            assert fourth == CARDS[1]


@pytest.mark.parametrize(
    ("devices", "card", "width", "cores", "memory", "jobs"),
    [
        (CARDS, 80, 16, 64, 500, 16),
        (CARDS, 7, 16, 64, 500, 4),
        (CARDS, 7, 32, 64, 500, 2),
        (CARDS, 1, 16, 64, 500, 2),
        (CARDS, 80, 16, 6, 500, 6),
        (CARDS, 80, 16, 64, 8, 3),
        ([torch.device("cpu")], 0, 16, 64, 500, 4),
        ([torch.device("cpu")], 0, 16, 64, 1, 1),
        ([torch.device("mps")], 0, 16, 64, 500, 1),
    ],
)
def test_the_default_jobs_fit_the_machine(monkeypatch, devices, card, width, cores, memory, jobs):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (card * 1e9, 80e9))
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=memory * 1e9))
    assert cards.default_jobs(devices, replace(PROFILES["paper"], width=width)) == jobs


def test_one_dask_worker_does_the_work_and_a_later_one_shares_it(local_cluster, tmp_path):
    def job(key):
        (tmp_path / str(os.getpid())).touch()
        # From the third job on, a worker is stuck until the other has started one.
        deadline = time.monotonic() + 60
        while key > 1 and len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return key, os.getpid()

    with local_cluster(1) as cluster:
        address = cluster.scheduler_address
        alone = dict(workers.on_cluster(job, [0, 1], address))
        assert set(alone.values()) == {w.pid for w in cluster.scheduler.workers.values()}
        results = workers.on_cluster(job, range(8), address)
        first = next(results)
        cluster.scale(2)
        shared = dict([first, *results])
    assert sorted(shared) == list(range(8))
    assert len(set(shared.values()) - {os.getpid()}) == 2
