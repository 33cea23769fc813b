"""The monitor in the cluster: one pod with an account of its own, and a Service by which Prometheus finds it."""

from webhook.install import pods, rbac
from webhook.install.options import Options, resource
from webhook.model.labels import MONITOR
from webhook.model.paths import Obj

_PORT = 9090
_POD_LABELS = {"app.kubernetes.io/name": MONITOR}  # with berth's own name, the webhook's Service would select it
# The limit is for 5,000 nodes and 150,000 pods; see docs/figures.md.
RESOURCES = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "4Gi"}}


def objects(options: Options) -> list[Obj]:
    where, port = options.namespace, {"name": "metrics", "port": _PORT, "targetPort": "metrics"}
    pod = pods.pod_spec(options, MONITOR, _container(), [pods.POLICY])
    deployment = {
        "replicas": 1,
        "selector": {"matchLabels": _POD_LABELS},
        "template": {"metadata": {"labels": _POD_LABELS}, "spec": pod},
    }
    return [
        *rbac.of_monitor(options),
        resource("v1", "Service", where, MONITOR, spec={"selector": _POD_LABELS, "ports": [port]}),
        resource("apps/v1", "Deployment", where, MONITOR, spec=deployment),
    ]


def _container() -> Obj:
    def probe(path: str, failures: int) -> Obj:
        return {"httpGet": {"path": path, "port": "metrics"}, "timeoutSeconds": 5, "failureThreshold": failures}

    return {
        "args": ["monitor", f"--bind=:{_PORT}", f"--policy={pods.POLICY_FILE}", "--in-cluster"],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "resources": RESOURCES,
        "readinessProbe": probe("/readyz", 3),
        "livenessProbe": probe("/healthz", 18),
    }
