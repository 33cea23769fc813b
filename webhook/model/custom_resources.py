"""Lists the custom resources that embed core/v1 placement, and where each has it.

A field is listed only where the operator's own type for it is the core/v1 one. Karpenter's requirements are the
exception, and have their own rules. What only looks like placement, such as Argo Rollouts' antiAffinity, is never read.
"""

from itertools import product
from typing import Any

from webhook.model.kinds import POD_SPEC, Fields, Kind, Location, pod_spec, steps, table
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj


def _named(*roles: str) -> Fields:
    return {role: (role,) for role in roles}


_SPREAD = "topologySpreadConstraints"
_ALL = POD_SPEC
_NO_SPREAD = _named("affinity", "nodeSelector", "tolerations")
_NO_SELECTOR = _named("affinity", _SPREAD, "tolerations")
_TOLERATIONS = _named("tolerations")
_FLAT = _named("nodeAffinity", "podAffinity", "podAntiAffinity", "tolerations")  # with no `affinity` around them
_ROOK = {**_FLAT, **_named(_SPREAD)}
_PERCONA = {**POD_SPEC, "affinity": ("affinity", "advanced")}
CLOUDNATIVE_PG = {
    **{role: ("affinity", role) for role in ("nodeAffinity", "nodeSelector", "tolerations")},
    "podAffinity": ("affinity", "additionalPodAffinity"),
    "podAntiAffinity": ("affinity", "additionalPodAntiAffinity"),
    **_named(_SPREAD),
}
_TERM: Fields = {"nodeSelectorTerm": ()}
_PREFERENCE: Fields = {"nodeSelectorTerm": ("preference",)}
_REQUIREMENTS: Fields = {"nodeSelectorTerm": ("spec", "requirements")}

_ARGO_PARAMETER = r"\{\{"
_TEKTON_PARAMETER = r"\$\("
_CLICKHOUSE_MACRO = r"\{[A-Za-z]+\}"


def _expand(pattern: str) -> list[str]:
    """Expands the braces in a pattern, so that `spec.{a,b}` gives `spec.a` and `spec.b`."""
    pieces = pattern.replace("}", "{").split("{")
    return ["".join(choice) for choice in product(*(piece.split(",") for piece in pieces))]


def _pods(*patterns: str) -> tuple[Location, ...]:
    return tuple(pod_spec(path) for pattern in patterns for path in _expand(pattern))


def _at(fields: Fields, *patterns: str, **options: Any) -> tuple[Location, ...]:
    return tuple(Location(steps(path), fields, **options) for pattern in patterns for path in _expand(pattern))


def _prometheus_defaults(constraint: Obj) -> Obj:
    """Completes a spread constraint as the Prometheus operator does. It adds a selector only if asked to."""
    if constraint.get("additionalLabelSelectors") is None or constraint.get("labelSelector") is not None:
        return constraint
    return {**constraint, "labelSelector": {}}


def _percona_defaults(constraint: Obj) -> Obj:
    """Completes a spread constraint as Percona's operator does. It replaces three fields that hold a zero value."""
    filled = dict(constraint)
    if constraint.get("maxSkew") in (None, 0):
        filled["maxSkew"] = 1
    if constraint.get("topologyKey") in (None, ""):
        filled["topologyKey"] = HOSTNAME
    if constraint.get("whenUnsatisfiable") in (None, ""):
        filled["whenUnsatisfiable"] = "ScheduleAnyway"
    return filled


def _workflow(spec: str) -> tuple[Location, ...]:
    templates = spec + ".templates[*]{,.dag.tasks[*].inline,.steps[*][*].inline}"
    return _at(_NO_SPREAD, spec, templates, spec + ".templateDefaults")


def _ray(spec: str) -> tuple[Location, ...]:
    return _pods(spec + ".{headGroupSpec,workerGroupSpecs[*]}.template.spec")


def _spark(spec: str) -> tuple[Location, ...]:
    roles = spec + ".{driver,executor}"
    return _at(_NO_SPREAD, roles) + _at(_named("nodeSelector"), spec) + _pods(roles + ".template.spec")


def _plural(kind: str) -> str:
    name = kind.lower()
    if name.endswith("y"):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith(("s", "ch")) else "s")


_TEMPLATE = _pods("spec.template.spec")
_CRUNCHY = (  # Percona's PostgreSQL operator is a fork of Crunchy's
    *_at(_NO_SELECTOR, "spec.{instances[*],proxy.pgBouncer,backups.pgbackrest.repoHost}"),
    *_at(
        _named("affinity", "tolerations"),
        "spec.backups.pgbackrest.{jobs,restore}",
        "spec.dataSource.{pgbackrest,postgresCluster}",
    ),
)

# group -> kinds -> locations
_TABLE: dict[str, dict[str, tuple[Location, ...]]] = {
    "argoproj.io": {
        "Rollout": _TEMPLATE,
        "Experiment": _pods("spec.templates[*].template.spec"),
        "AnalysisTemplate ClusterAnalysisTemplate": _pods("spec.metrics[*].provider.job.spec.template.spec"),
        "Workflow WorkflowTemplate ClusterWorkflowTemplate": _workflow("spec"),
        "CronWorkflow": _workflow("spec.workflowSpec"),
    },
    "monitoring.coreos.com": {
        "Prometheus PrometheusAgent": _at(_ALL, "spec", spread_defaults=_prometheus_defaults),
        "Alertmanager ThanosRuler": _at(_ALL, "spec"),
    },
    "kafka.strimzi.io": {
        "Kafka": _at(_NO_SELECTOR, "spec.{kafka,zookeeper,entityOperator,cruiseControl,kafkaExporter}.template.pod"),
        "KafkaNodePool KafkaBridge KafkaMirrorMaker2": _at(_NO_SELECTOR, "spec.template.pod"),
        "KafkaConnect": _at(_NO_SELECTOR, "spec.template.{pod,buildPod}"),
    },
    "postgresql.cnpg.io": {"Cluster": _at(CLOUDNATIVE_PG, "spec"), "Pooler": _TEMPLATE},
    "elasticsearch.k8s.elastic.co": {"Elasticsearch": _pods("spec.nodeSets[*].podTemplate.spec")},
    "kibana.k8s.elastic.co": {"Kibana": _pods("spec.podTemplate.spec")},
    "beat.k8s.elastic.co": {"Beat": _pods("spec.{daemonSet,deployment}.podTemplate.spec")},
    "serving.knative.dev": {"Service": _at(_ALL, "spec.template.spec")},
    "kubevirt.io": {
        "VirtualMachine": _at(_ALL, "spec.template.spec"),
        "VirtualMachineInstance": _at(_ALL, "spec"),
        "KubeVirt": _at(_NO_SPREAD, "spec.{infra,workloads}.nodePlacement"),
    },
    "ray.io": {
        "RayCluster": _ray("spec"),
        "RayJob": _ray("spec.rayClusterSpec") + _pods("spec.submitterPodTemplate.spec"),
        "RayService": _ray("spec.rayClusterConfig"),
    },
    "sparkoperator.k8s.io": {"SparkApplication": _spark("spec"), "ScheduledSparkApplication": _spark("spec.template")},
    "kubeflow.org": {
        "PyTorchJob": _pods("spec.pytorchReplicaSpecs.*.template.spec"),
        "TFJob": _pods("spec.tfReplicaSpecs.*.template.spec"),
        "MPIJob": _pods("spec.mpiReplicaSpecs.*.template.spec"),
        "Notebook": _TEMPLATE,
    },
    "serving.kserve.io": {
        "InferenceService": _at(_ALL, "spec.{predictor,predictor.workerSpec,transformer,explainer}"),
        "ServingRuntime ClusterServingRuntime": _at(_NO_SPREAD, "spec{,.workerSpec}"),
    },
    "jobset.x-k8s.io": {"JobSet": _pods("spec.replicatedJobs[*].template.spec.template.spec")},
    "leaderworkerset.x-k8s.io": {"LeaderWorkerSet": _pods("spec.leaderWorkerTemplate.{leader,worker}Template.spec")},
    "keda.sh": {"ScaledJob": _pods("spec.jobTargetRef.template.spec")},
    "tekton.dev": {
        "TaskRun": _at(_ALL, "spec.podTemplate"),
        "PipelineRun": _at(
            _ALL,
            "spec.{taskRunTemplate,taskRunSpecs[*]}.podTemplate",
            "spec.{podTemplate,taskRunSpecs[*].taskPodTemplate}",  # v1beta1
        ),
    },
    "apps.kruise.io": {
        "CloneSet StatefulSet DaemonSet BroadcastJob": _TEMPLATE,
        "UnitedDeployment": (
            *_pods("spec.template.{statefulSet,advancedStatefulSet,cloneSet,deployment}Template.spec.template.spec"),
            *_at(_TERM, "spec.topology.subsets[*].nodeSelectorTerm"),
            *_at(_TOLERATIONS, "spec.topology.subsets[*]"),
        ),
        "WorkloadSpread": (
            *_at(_TERM, "spec.subsets[*].requiredNodeSelector{Term,}"),
            *_at(_PREFERENCE, "spec.subsets[*].preferredNodeSelector{Terms,}[*]", term="preferred"),
            *_at(_TOLERATIONS, "spec.subsets[*]"),
        ),
    },
    "ceph.rook.io": {
        "CephCluster": _at(
            _ROOK, "spec.placement.*", "spec.storage.storageClassDeviceSets[*].{placement,preparePlacement}"
        ),
        "CephFilesystem": _at(_ROOK, "spec.metadataServer.placement"),
        "CephObjectStore": _at(_ROOK, "spec.gateway.placement"),
    },
    "scylla.scylladb.com": {"ScyllaCluster": _at(_FLAT, "spec.datacenter.racks[*].placement")},
    "acid.zalan.do": {"postgresql": _at(_named("nodeAffinity", "tolerations"), "spec")},
    "rabbitmq.com": {
        "RabbitmqCluster": (
            *_at(_named("affinity", "tolerations"), "spec"),
            *_pods("spec.override.statefulSet.spec.template.spec"),
        )
    },
    "pxc.percona.com": {
        "PerconaXtraDBCluster": (
            *_at(_PERCONA, "spec.{pxc,haproxy,proxysql}", spread_defaults=_percona_defaults),
            *_at(_ALL, "spec.backup.storages.*", spread_defaults=_percona_defaults),
        )
    },
    "pgv2.percona.com": {"PerconaPGCluster": _CRUNCHY},
    "postgres-operator.crunchydata.com": {"PostgresCluster": _CRUNCHY},
    "clickhouse.altinity.com": {"ClickHouseInstallation": _pods("spec.templates.podTemplates[*].spec")},
    "clickhouse-keeper.altinity.com": {"ClickHouseKeeperInstallation": _pods("spec.templates.podTemplates[*].spec")},
    "opentelemetry.io": {"OpenTelemetryCollector": _at(_ALL, "spec{,.targetAllocator}")},
    "cert-manager.io": {
        "ClusterIssuer Issuer": _at(
            _NO_SPREAD, "spec.acme.solvers[*].http01.{ingress,gatewayHTTPRoute}.podTemplate.spec"
        )
    },
    "operators.coreos.com": {
        "ClusterServiceVersion": _pods("spec.install.spec.deployments[*].spec.template.spec"),
        "Subscription": _at(_NO_SPREAD, "spec.config"),
    },
    "actions.github.com": {"AutoscalingRunnerSet": _pods("spec.{template,listenerTemplate}.spec")},
    "flink.apache.org": {"FlinkDeployment": _pods("spec.{,jobManager.,taskManager.}podTemplate.spec")},
    "gateway.envoyproxy.io": {"EnvoyProxy": _at(_ALL, "spec.provider.kubernetes.envoy{Deployment,DaemonSet}.pod")},
    "minio.min.io": {"Tenant": _at(_ALL, "spec.{pools[*],kes}")},
    "k8s.keycloak.org": {
        "Keycloak": _at(_NO_SELECTOR, "spec.{,import.,update.}scheduling") + _pods("spec.unsupported.podTemplate.spec")
    },
    "grafana.integreatly.org": {"Grafana": _pods("spec.deployment.spec.template.spec")},
    "karpenter.sh": {"NodePool": _at(_REQUIREMENTS, "spec.template", term="node-pool")},
}
_PLACEHOLDERS = {
    **dict.fromkeys(("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"), _ARGO_PARAMETER),
    **dict.fromkeys(("AnalysisTemplate", "ClusterAnalysisTemplate"), _ARGO_PARAMETER),
    **dict.fromkeys(("TaskRun", "PipelineRun"), _TEKTON_PARAMETER),
    **dict.fromkeys(("ClickHouseInstallation", "ClickHouseKeeperInstallation"), _CLICKHOUSE_MACRO),
}
_CLUSTER_SCOPED = (
    "ClusterWorkflowTemplate",
    "ClusterAnalysisTemplate",
    "ClusterIssuer",
    "ClusterServingRuntime",
    "NodePool",
)
_SETTINGS = (
    *_CLUSTER_SCOPED,
    *("WorkflowTemplate", "AnalysisTemplate", "Issuer", "ServingRuntime", "Subscription", "WorkloadSpread"),
    *("EnvoyProxy", "KubeVirt"),
)

CUSTOM = table(
    *(
        Kind(
            group,
            kind,
            plural=_plural(kind),
            locations=locations,
            placeholder=_PLACEHOLDERS.get(kind, ""),
            namespaced=kind not in _CLUSTER_SCOPED,
            runs_pods=kind not in _SETTINGS,
        )
        for group, rows in _TABLE.items()
        for kinds, locations in rows.items()
        for kind in kinds.split()
    )
)
