import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane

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


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """A fresh etcd and API server for one test file."""
    with ControlPlane(tmp_path_factory.mktemp("plane")) as running:
        yield running
