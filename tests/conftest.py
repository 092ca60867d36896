import gc

import pytest


def pytest_collection_finish():
    """Spare later garbage collections the many objects of the imported libraries."""
    gc.freeze()


@pytest.fixture(scope="session")
def local_cluster():
    """Starts a real Dask cluster with a given number of workers."""
    distributed = pytest.importorskip("distributed")
    # Any free port for the status page: without one named, Dask takes 8787 on every interface.
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    return lambda workers, **more: distributed.LocalCluster(n_workers=workers, **options, **more)
