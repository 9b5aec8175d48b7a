"""These tests run beside the servers of tests/clusters/stores.sh, where there is no route out."""

import os
import uuid

import flaky_proxy
import pytest
from gangline import fs
from gangline._fsspec import driver
from support import need

ROOTS = {
    "s3": "s3://tests",
    "azure": "abfss://tests@onelake.dfs.core.windows.net",
    "onelake": "abfss://workspace@onelake.dfs.fabric.microsoft.com",
}


@pytest.fixture(scope="session", autouse=True)
def _buckets():
    need("STORES_STATE" in os.environ, "to be run under tests/clusters/stores.sh exec")
    from azure.storage.blob import generate_account_sas

    # OneLake takes no account key.
    os.environ["AZURE_STORAGE_SAS_TOKEN"] = generate_account_sas(
        "onelake", os.environ["STORES_AZURE_KEY"], "sco", "rwdlac", "2099-01-01T00:00:00Z"
    )
    for root in ROOTS.values():
        system, bucket = driver.open_file_system(root + "/")
        if not system.exists(bucket):
            system.mkdir(bucket)


@pytest.fixture(autouse=True)
def _no_fault_is_left(_buckets):
    yield
    flaky_proxy.ask()


@pytest.fixture(params=["s3", "azure"])
def folder(request):
    """A new folder on each store."""
    return f"{ROOTS[request.param]}/{uuid.uuid4().hex}"


@pytest.fixture
def s3():
    return f"{ROOTS['s3']}/{uuid.uuid4().hex}"


@pytest.fixture
def onelake():
    return f"{ROOTS['onelake']}/lake.Lakehouse/Files/{uuid.uuid4().hex}"


@pytest.fixture
def put():
    def write(path, content):
        with fs.open(path, "wb") as file:
            file.write(content if isinstance(content, bytes) else content.encode())
        return path

    return write
