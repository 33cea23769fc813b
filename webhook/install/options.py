"""The install's switches. The Helm chart's values mirror them."""

from typing import NamedTuple

from webhook.model.labels import BERTH
from webhook.model.paths import Obj
from webhook.policy import Policy

PORT = 8443  # the Service's, and by default the pod's
LABELS = {"app.kubernetes.io/name": BERTH}
OWN_SECRET = "berth-tls"
CERT_MANAGER_SECRET = "berth-cert-manager"


class Options(NamedTuple):
    policy: Policy = Policy()
    policy_text: str = ""
    namespace: str = "berth-system"
    image: str = BERTH  # with no tag or digest, it takes berth's version
    replicas: int = 2
    url: str = ""  # of a server outside the cluster; then only the registration is installed
    ca_bundle: bytes = b""
    cert_manager: bool = False
    tls_secret: str = ""
    attach_limits: bool = False
    backstop: bool = False
    failure_policy: str = "Ignore"
    volume_failure_policy: str = "Fail"
    anti_affinity_failure_policy: str = "Fail"
    host_network: bool = False
    port: int = PORT
    exclude_namespaces: tuple[str, ...] = ()
    cloud_provider: str = ""
    cloud_secret: str = ""
    monitor: bool = True

    @property
    def host(self) -> str:
        return f"{BERTH}.{self.namespace}.svc"

    @property
    def own_certificates(self) -> bool:
        return not self.cert_manager and not self.tls_secret

    @property
    def secret(self) -> str:
        """The name of the Secret that holds the serving certificate."""
        return self.tls_secret or (CERT_MANAGER_SECRET if self.cert_manager else OWN_SECRET)

    @property
    def namespace_selector(self) -> Obj:
        """Excluded here and not in the handler, so that these pods start while berth is down."""
        excluded = sorted({"kube-system", self.namespace, *self.exclude_namespaces})
        return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": excluded}]}


def resource(api_version: str, kind: str, namespace: str = "", name: str = BERTH, **fields: object) -> Obj:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": LABELS}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
