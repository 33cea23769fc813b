"""What `berth serve` was told."""

from typing import NamedTuple


class Settings(NamedTuple):
    bind: str = "127.0.0.1:8443"
    workers: int = 2
    certificate: str = ""
    key: str = ""
    client_ca: str | None = None
    policy: str | None = None
    kubeconfig: str | None = None
    in_cluster: bool = False
    attach_limits: bool = True
    cloud_provider: str | None = None
    cloud_config: str | None = None

    @property
    def has_cluster(self) -> bool:
        return self.in_cluster or self.kubeconfig is not None
