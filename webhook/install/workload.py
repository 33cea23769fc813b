"""The server in the cluster: its Deployment and what stands around it."""

from webhook.install import pods
from webhook.install.options import CERT_MANAGER_SECRET, LABELS, OWN_SECRET, PORT, Options, resource
from webhook.model import labels
from webhook.model.labels import BERTH
from webhook.model.paths import Obj

_CERTS, _CLOUD = "/var/run/berth", "/etc/berth/cloud"
# From `make bench`; docs/operations.md says what to add for watches. No CPU limit: throttling is latency.
RESOURCES = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}}


def namespace(options: Options) -> Obj:
    obj = resource("v1", "Namespace", name=options.namespace)
    level = "privileged" if options.host_network else "restricted"  # no lower level allows the host's network
    obj["metadata"]["labels"] = {**LABELS, "pod-security.kubernetes.io/enforce": level}
    return obj


def objects(options: Options) -> list[Obj]:
    selector, where = {"matchLabels": LABELS}, options.namespace
    port = {"name": "https", "port": PORT, "targetPort": "https"}
    budget = {"selector": selector, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    # On the host's network a surge pod needs a node whose port is free, and there may be none.
    steps = {"maxUnavailable": 1, "maxSurge": 0} if options.host_network else {"maxUnavailable": 0, "maxSurge": 1}
    deployment = {
        "replicas": options.replicas,
        "selector": selector,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": steps},
        "template": {"metadata": {"labels": LABELS}, "spec": _pod(options)},
    }
    return [
        resource("v1", "ConfigMap", where, "berth-policy", data={"policy.yaml": options.policy_text or "{}\n"}),
        *(_cert_manager(options) if options.cert_manager else ()),
        resource("v1", "Service", where, spec={"selector": LABELS, "ports": [port]}),
        resource("apps/v1", "Deployment", where, spec=deployment),
        resource("policy/v1", "PodDisruptionBudget", where, spec=budget),
    ]


def _pod(options: Options) -> Obj:
    certificates = pods.IN_MEMORY if options.own_certificates else {"secret": {"secretName": options.secret}}
    volumes = [pods.POLICY, pods.PodVolume("certs", _CERTS, certificates), pods.TMP]
    if options.cloud_secret:
        volumes.append(pods.PodVolume("cloud", _CLOUD, {"secret": {"secretName": options.cloud_secret}}))
    spread = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": LABELS}}
    return {
        **pods.pod_spec(options, BERTH, _container(options), volumes),
        "terminationGracePeriodSeconds": 30,
        **({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"} if options.host_network else {}),
        "topologySpreadConstraints": [{"topologyKey": key, **spread} for key in (labels.HOSTNAME, labels.ZONE)],
    }


def _container(options: Options) -> Obj:
    def probe(path: str, period: int, failures: int) -> Obj:
        request = {"path": path, "port": "https", "scheme": "HTTPS"}
        return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures}

    return {
        "args": _arguments(options),
        "ports": [{"name": "https", "containerPort": options.port}],
        "resources": RESOURCES,
        "startupProbe": probe("/healthz", 2, 90),
        "readinessProbe": probe("/readyz", 5, 3),
        "livenessProbe": probe("/healthz", 10, 6),
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},  # new connections stop coming before SIGTERM does
    }


def _arguments(options: Options) -> list[str]:
    # One worker: replicas scale out, and each worker would hold its own copy of the watched state.
    arguments = ["serve", f"--bind=:{options.port}", "--workers=1"]
    arguments += [f"--policy={pods.POLICY_FILE}", f"--cert-dir={_CERTS}", "--in-cluster"]
    if not options.attach_limits:
        arguments.append("--no-attach-limits")
    if options.own_certificates:
        arguments += [f"--cert-secret={options.namespace}/{OWN_SECRET}", f"--cert-host={options.host}"]
    if options.cloud_provider:
        arguments.append(f"--cloud-provider={options.cloud_provider}")
    if options.cloud_secret:
        arguments.append(f"--cloud-config={_CLOUD}/config")
    return arguments


def _cert_manager(options: Options) -> list[Obj]:
    def make(kind: str, name: str, **spec: object) -> Obj:
        return resource("cert-manager.io/v1", kind, options.namespace, name, spec=spec)

    # The CA keeps its key when renewed, so that certificates from before and after both verify.
    ca = {"isCA": True, "commonName": "berth CA", "duration": "87600h", "privateKey": {"rotationPolicy": "Never"}}
    labelled = {"labels": LABELS}  # cert-manager leaves its Secrets behind, and an uninstall finds them by this
    return [
        make("Issuer", "berth-self-signed", selfSigned={}),
        make(
            "Certificate",
            "berth-ca",
            secretName="berth-ca",
            secretTemplate=labelled,
            issuerRef={"name": "berth-self-signed"},
            **ca,
        ),
        make("Issuer", "berth-ca", ca={"secretName": "berth-ca"}),
        make(
            "Certificate",
            BERTH,
            secretName=CERT_MANAGER_SECRET,
            secretTemplate=labelled,
            issuerRef={"name": "berth-ca"},
            dnsNames=[options.host],
        ),
    ]
