import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.checking import Folder
from tests.support.control_plane import ControlPlane
from tests.support.process import NEWEST, OLDEST

# No test may reach a cloud's metadata address, or pick up this machine's credentials. Children inherit this.
for _name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "OS_", "KUBE"))]:
    del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
    KUBECONFIG=os.devnull,
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

collect_ignore = ["image"]  # `make test-image` runs it


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts or "shared_plane" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        running.checkpoint()
        yield running


@pytest.fixture(scope="module")
def plane(shared_plane):
    """An etcd and an API server that hold nothing of earlier test files."""
    yield shared_plane
    shared_plane.reset()


@pytest.fixture(scope="module", params=os.environ.get("BERTH_DIFFERENTIAL_VERSIONS", f"{OLDEST} {NEWEST}").split())
def each_plane(request, tmp_path_factory):
    """As `plane`, once for each Kubernetes version."""
    if request.param == NEWEST:
        shared = request.getfixturevalue("shared_plane")
        yield shared
        shared.reset()
    else:
        with ControlPlane(tmp_path_factory.mktemp("plane"), version=request.param) as running:
            yield running


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    return Folder(tmp_path, monkeypatch, capsys)
