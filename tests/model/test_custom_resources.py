import re

import pytest

from tests.support.checking import findings, resource
from tests.support.objects import expr, repels, required, term
from tests.support.process import ROOT
from webhook.model.custom_resources import CUSTOM
from webhook.model.sites import PREFERRED, REQUIRED

BAD_TERM = term(expr("disk", "in", "ssd"))
# By a path's last key.
BAD = {
    "affinity": required(BAD_TERM),
    "advanced": required(BAD_TERM),
    "nodeAffinity": required(BAD_TERM)["nodeAffinity"],
    "nodeSelector": {"gpu": True},
    "topologySpreadConstraints": [{"maxSkew": 0, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule"}],
    "tolerations": [{"key": "a", "operator": "exists"}],
    **{key: {REQUIRED: [{}]} for key in ("podAntiAffinity", "additionalPodAffinity", "additionalPodAntiAffinity")},
    **dict.fromkeys(("nodeSelectorTerm", "requiredNodeSelectorTerm", "requiredNodeSelector"), BAD_TERM),
    "preferredNodeSelectorTerms": [{"weight": 0, "preference": term(expr("disk", "Exists"))}],
    "preferredNodeSelector": [{"weight": 1, "preference": BAD_TERM}],
    "requirements": BAD_TERM["matchExpressions"],
}
# Written out apart from the table, from the operators' own manifests: group, kind, plural, paths.
ROWS = """
argoproj.io Rollout rollouts spec.template.spec.affinity
argoproj.io Experiment experiments spec.templates[*].template.spec.affinity
argoproj.io Workflow workflows spec.affinity spec.templates[*].nodeSelector spec.templateDefaults.tolerations
argoproj.io WorkflowTemplate workflowtemplates spec.templates[*].affinity
argoproj.io ClusterWorkflowTemplate clusterworkflowtemplates spec.nodeSelector
argoproj.io CronWorkflow cronworkflows spec.workflowSpec.affinity spec.workflowSpec.templates[*].affinity
monitoring.coreos.com Prometheus prometheuses spec.affinity spec.nodeSelector spec.topologySpreadConstraints
monitoring.coreos.com PrometheusAgent prometheusagents spec.affinity
monitoring.coreos.com Alertmanager alertmanagers spec.topologySpreadConstraints
monitoring.coreos.com ThanosRuler thanosrulers spec.nodeSelector
kafka.strimzi.io Kafka kafkas spec.kafka.template.pod.affinity spec.zookeeper.template.pod.topologySpreadConstraints
kafka.strimzi.io Kafka kafkas spec.entityOperator.template.pod.affinity spec.cruiseControl.template.pod.affinity
kafka.strimzi.io Kafka kafkas spec.kafkaExporter.template.pod.affinity
kafka.strimzi.io KafkaNodePool kafkanodepools spec.template.pod.affinity
kafka.strimzi.io KafkaConnect kafkaconnects spec.template.pod.affinity spec.template.buildPod.affinity
postgresql.cnpg.io Cluster clusters spec.affinity.nodeAffinity spec.affinity.nodeSelector spec.topologySpreadConstraints
postgresql.cnpg.io Cluster clusters spec.affinity.additionalPodAffinity spec.affinity.additionalPodAntiAffinity
postgresql.cnpg.io Pooler poolers spec.template.spec.affinity
elasticsearch.k8s.elastic.co Elasticsearch elasticsearches spec.nodeSets[*].podTemplate.spec.affinity
kibana.k8s.elastic.co Kibana kibanas spec.podTemplate.spec.affinity
beat.k8s.elastic.co Beat beats spec.daemonSet.podTemplate.spec.affinity spec.deployment.podTemplate.spec.affinity
serving.knative.dev Service services spec.template.spec.affinity spec.template.spec.topologySpreadConstraints
kubevirt.io VirtualMachine virtualmachines spec.template.spec.affinity
kubevirt.io VirtualMachineInstance virtualmachineinstances spec.affinity
kubevirt.io KubeVirt kubevirts spec.infra.nodePlacement.affinity spec.workloads.nodePlacement.nodeSelector
ray.io RayCluster rayclusters spec.headGroupSpec.template.spec.affinity spec.workerGroupSpecs[*].template.spec.affinity
ray.io RayJob rayjobs spec.rayClusterSpec.headGroupSpec.template.spec.affinity spec.submitterPodTemplate.spec.affinity
ray.io RayService rayservices spec.rayClusterConfig.workerGroupSpecs[*].template.spec.affinity
sparkoperator.k8s.io SparkApplication sparkapplications spec.driver.affinity spec.executor.nodeSelector
sparkoperator.k8s.io SparkApplication sparkapplications spec.nodeSelector spec.executor.template.spec.affinity
sparkoperator.k8s.io ScheduledSparkApplication scheduledsparkapplications spec.template.driver.affinity
sparkoperator.k8s.io ScheduledSparkApplication scheduledsparkapplications spec.template.nodeSelector
kubeflow.org PyTorchJob pytorchjobs spec.pytorchReplicaSpecs.*.template.spec.affinity
kubeflow.org TFJob tfjobs spec.tfReplicaSpecs.*.template.spec.affinity
kubeflow.org MPIJob mpijobs spec.mpiReplicaSpecs.*.template.spec.affinity
kubeflow.org Notebook notebooks spec.template.spec.affinity
serving.kserve.io InferenceService inferenceservices spec.predictor.affinity spec.transformer.nodeSelector
serving.kserve.io InferenceService inferenceservices spec.explainer.tolerations
jobset.x-k8s.io JobSet jobsets spec.replicatedJobs[*].template.spec.template.spec.affinity
leaderworkerset.x-k8s.io LeaderWorkerSet leaderworkersets spec.leaderWorkerTemplate.leaderTemplate.spec.affinity
leaderworkerset.x-k8s.io LeaderWorkerSet leaderworkersets spec.leaderWorkerTemplate.workerTemplate.spec.affinity
keda.sh ScaledJob scaledjobs spec.jobTargetRef.template.spec.affinity
tekton.dev TaskRun taskruns spec.podTemplate.affinity
tekton.dev PipelineRun pipelineruns spec.taskRunTemplate.podTemplate.affinity spec.taskRunSpecs[*].podTemplate.affinity
apps.kruise.io CloneSet clonesets spec.template.spec.affinity
apps.kruise.io StatefulSet statefulsets spec.template.spec.affinity
apps.kruise.io DaemonSet daemonsets spec.template.spec.affinity
apps.kruise.io BroadcastJob broadcastjobs spec.template.spec.affinity
apps.kruise.io UnitedDeployment uniteddeployments spec.template.advancedStatefulSetTemplate.spec.template.spec.affinity
apps.kruise.io UnitedDeployment uniteddeployments spec.topology.subsets[*].nodeSelectorTerm
apps.kruise.io WorkloadSpread workloadspreads spec.subsets[*].requiredNodeSelectorTerm
apps.kruise.io WorkloadSpread workloadspreads spec.subsets[*].requiredNodeSelector
ceph.rook.io CephCluster cephclusters spec.placement.*.nodeAffinity spec.placement.*.topologySpreadConstraints
ceph.rook.io CephCluster cephclusters spec.storage.storageClassDeviceSets[*].preparePlacement.podAntiAffinity
ceph.rook.io CephFilesystem cephfilesystems spec.metadataServer.placement.podAntiAffinity
ceph.rook.io CephObjectStore cephobjectstores spec.gateway.placement.nodeAffinity
scylla.scylladb.com ScyllaCluster scyllaclusters spec.datacenter.racks[*].placement.nodeAffinity
acid.zalan.do postgresql postgresqls spec.nodeAffinity
rabbitmq.com RabbitmqCluster rabbitmqclusters spec.affinity spec.override.statefulSet.spec.template.spec.nodeSelector
pxc.percona.com PerconaXtraDBCluster perconaxtradbclusters spec.pxc.affinity.advanced spec.haproxy.nodeSelector
pxc.percona.com PerconaXtraDBCluster perconaxtradbclusters spec.backup.storages.*.affinity
clickhouse.altinity.com ClickHouseInstallation clickhouseinstallations spec.templates.podTemplates[*].spec.affinity
clickhouse-keeper.altinity.com ClickHouseKeeperInstallation clickhousekeeperinstallations \
    spec.templates.podTemplates[*].spec.affinity
opentelemetry.io OpenTelemetryCollector opentelemetrycollectors spec.affinity spec.targetAllocator.nodeSelector
cert-manager.io ClusterIssuer clusterissuers spec.acme.solvers[*].http01.ingress.podTemplate.spec.affinity
cert-manager.io Issuer issuers spec.acme.solvers[*].http01.gatewayHTTPRoute.podTemplate.spec.nodeSelector
operators.coreos.com ClusterServiceVersion clusterserviceversions \
    spec.install.spec.deployments[*].spec.template.spec.affinity
operators.coreos.com Subscription subscriptions spec.config.affinity
argoproj.io Workflow workflows spec.templates[*].dag.tasks[*].inline.tolerations
argoproj.io CronWorkflow cronworkflows spec.workflowSpec.templates[*].steps[*][*].inline.nodeSelector
argoproj.io AnalysisTemplate analysistemplates spec.metrics[*].provider.job.spec.template.spec.affinity
argoproj.io ClusterAnalysisTemplate clusteranalysistemplates spec.metrics[*].provider.job.spec.template.spec.affinity
kafka.strimzi.io KafkaMirrorMaker2 kafkamirrormaker2s spec.template.pod.tolerations
kafka.strimzi.io KafkaBridge kafkabridges spec.template.pod.topologySpreadConstraints
actions.github.com AutoscalingRunnerSet autoscalingrunnersets \
    spec.template.spec.affinity spec.listenerTemplate.spec.nodeSelector
flink.apache.org FlinkDeployment flinkdeployments spec.podTemplate.spec.affinity \
    spec.jobManager.podTemplate.spec.tolerations spec.taskManager.podTemplate.spec.nodeSelector
postgres-operator.crunchydata.com PostgresCluster postgresclusters spec.instances[*].affinity \
    spec.proxy.pgBouncer.topologySpreadConstraints spec.backups.pgbackrest.repoHost.affinity \
    spec.backups.pgbackrest.jobs.tolerations spec.dataSource.postgresCluster.affinity
pgv2.percona.com PerconaPGCluster perconapgclusters spec.instances[*].tolerations spec.proxy.pgBouncer.affinity \
    spec.backups.pgbackrest.restore.affinity spec.dataSource.pgbackrest.tolerations
serving.kserve.io InferenceService inferenceservices spec.predictor.workerSpec.tolerations
serving.kserve.io ServingRuntime servingruntimes spec.affinity spec.workerSpec.nodeSelector
serving.kserve.io ClusterServingRuntime clusterservingruntimes spec.tolerations spec.workerSpec.affinity
apps.kruise.io UnitedDeployment uniteddeployments spec.topology.subsets[*].tolerations
apps.kruise.io WorkloadSpread workloadspreads spec.subsets[*].tolerations \
    spec.subsets[*].preferredNodeSelectorTerms spec.subsets[*].preferredNodeSelector
gateway.envoyproxy.io EnvoyProxy envoyproxies spec.provider.kubernetes.envoyDeployment.pod.affinity \
    spec.provider.kubernetes.envoyDaemonSet.pod.nodeSelector
minio.min.io Tenant tenants spec.pools[*].topologySpreadConstraints spec.kes.nodeSelector
k8s.keycloak.org Keycloak keycloaks spec.scheduling.affinity spec.import.scheduling.tolerations \
    spec.update.scheduling.topologySpreadConstraints spec.unsupported.podTemplate.spec.nodeSelector
grafana.integreatly.org Grafana grafanas spec.deployment.spec.template.spec.affinity
karpenter.sh NodePool nodepools spec.template.spec.requirements
"""
PLACES = [(*row[:3], path) for row in map(str.split, ROWS.strip().splitlines()) for path in row[3:]]


@pytest.mark.parametrize(("group", "kind", "plural", "path"), PLACES)
def test_a_fault_is_found_at_each_place(group, kind, plural, path):
    (finding,) = findings(resource(group, kind, path, BAD[path.rpartition(".")[2]]))
    assert finding.rule.endswith("-invalid")
    assert finding.field.startswith(path.replace("[*]", "[0]").replace("*", "x"))
    assert CUSTOM[group, kind].plural == plural


def test_every_kind_is_tested_and_documented():
    assert {place[:2] for place in PLACES} == CUSTOM.keys()
    rows = (ROOT / "docs/custom-resources.md").read_text().splitlines()
    for group, kind in CUSTOM:
        assert any(row.startswith(f"| {group} |") and re.search(rf"\b{kind}\b", row) for row in rows), kind


EVERYWHERE = {"namespaceSelector": {}}
GTE = [{"key": "cpu", "operator": "Gte", "values": ["4"], "minValues": 2}]
SUPPLIED = {"maxSkew": 1, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["a"]}
CLOUDNATIVE = {"enablePodAntiAffinity": True, "podAntiAffinityType": "required", "topologyKey": "a", "tolerations": []}


@pytest.mark.parametrize(
    ("group", "kind", "path", "value"),
    [
        ("karpenter.sh", "NodePool", "spec.template.spec.requirements", GTE),
        ("karpenter.sh", "NodeClaim", "spec.requirements", GTE),
        ("postgresql.cnpg.io", "Cluster", "spec.affinity", {**CLOUDNATIVE, "nodeSelector": {"a": "b"}}),
        ("argoproj.io", "Rollout", "spec.strategy.canary.antiAffinity", {REQUIRED: {}, PREFERRED: {"weight": 1}}),
        ("argoproj.io", "Workflow", "spec.templates[*].retryStrategy.affinity", {"nodeAntiAffinity": {}}),
        ("argoproj.io", "Workflow", "spec.podSpecPatch", '{"nodeSelector": {"a": true}}'),
        ("pxc.percona.com", "PerconaXtraDBCluster", "spec.pxc.affinity", {"antiAffinityTopologyKey": "none"}),
        ("k8s.mariadb.com", "MariaDB", "spec.affinity", {"antiAffinityEnabled": True}),
        ("cloud.google.com", "ComputeClass", "spec.whenUnsatisfiable", "DoNotScaleUp"),
        (
            "monitoring.coreos.com",
            "Prometheus",
            "spec.topologySpreadConstraints",
            [{**SUPPLIED, "additionalLabelSelectors": "OnResource"}],
        ),
        ("monitoring.coreos.com", "Prometheus", "spec", {"probeSelector": {"a": 1}, "ruleSelector": {"a": 1}}),
        ("ceph.rook.io", "CephCluster", "spec.csi.readAffinity", {"enabled": True}),
        ("ceph.rook.io", "CephCluster", "spec.placement.*", required(term(expr("a", "Exists")))),
        ("kafka.strimzi.io", "Kafka", "spec.kafka.rack.topologyKey", "topology.kubernetes.io/zone"),
        (
            "clickhouse.altinity.com",
            "ClickHouseInstallation",
            "spec.templates.podTemplates[*]",
            {"podDistribution": [{"topologyKey": "a"}], "zone": {"values": ["a"]}, "spec": {}},
        ),
        ("cilium.io", "CiliumNodeConfig", "spec.nodeSelector", {"matchLabels": {"a": "b"}}),
        ("projectcalico.org", "IPPool", "spec.nodeSelector", "all()"),
        ("kueue.x-k8s.io", "ClusterQueue", "spec", EVERYWHERE),
        ("apps.kruise.io", "UnitedDeployment", "spec.topology.subsets[*].nodeSelectorTerm", {}),
        ("sparkoperator.k8s.io", "SparkApplication", "spec.driver", {"nodeSelector": {"a": "b"}, "template": {}}),
        ("rabbitmq.com", "RabbitmqCluster", "spec", {"tolerations": [{"key": "a"}], "override": {}}),
        ("ray.io", "RayCluster", "status.template.spec.nodeSelector", {"a": True}),
        ("kyverno.io", "ClusterPolicy", "spec.rules[*].validate.pattern.spec.nodeSelector", {"a": "?*"}),
        ("cluster.x-k8s.io", "Cluster", "spec.affinity.nodeSelector", {"a": True}),
    ],
)
def test_look_alikes_are_left_alone(group, kind, path, value):
    assert findings(resource(group, kind, path, value)) == []


PERCONA, PROMETHEUS = ("pxc.percona.com", "PerconaXtraDBCluster"), ("monitoring.coreos.com", "Prometheus")
ZEROS = {"maxSkew": 0, "topologyKey": "", "whenUnsatisfiable": ""}
DEFAULTS = {
    "percona fills in zero values": (PERCONA, "spec.pxc", [ZEROS], []),
    "and absent ones, for backups too": (PERCONA, "spec.backup.storages.*", [{}], []),
    "but no negative one": (PERCONA, "spec.haproxy", [{"maxSkew": -1}], ["[0].maxSkew"]),
    "what it fills in can clash": (PERCONA, "spec.pxc", [ZEROS, {}], ["[0].{topologyKey, whenUnsatisfiable}"]),
    "it fills in ScheduleAnyway": (PERCONA, "spec.pxc", [{"minDomains": 2}], ["[0].minDomains"]),
    "no selector beside matchLabelKeys": (PERCONA, "spec.pxc", [SUPPLIED], ["[0].matchLabelKeys"]),
    "prometheus adds no selector unasked": (PROMETHEUS, "spec", [SUPPLIED], ["[0].matchLabelKeys"]),
    "when asked it replaces a null one": (
        PROMETHEUS,
        "spec",
        [{**SUPPLIED, "labelSelector": None, "additionalLabelSelectors": "OnShard"}],
        [],
    ),
}


@pytest.mark.parametrize(("kind", "path", "constraints", "fields"), DEFAULTS.values(), ids=DEFAULTS)
def test_a_constraint_is_judged_as_its_operator_hands_it_on(kind, path, constraints, fields):
    found = findings(resource(*kind, f"{path}.topologySpreadConstraints", constraints))
    assert [finding.field.partition("topologySpreadConstraints")[2] for finding in found] == fields


def test_a_subset_s_preferred_term_is_judged_as_a_preferred_one():
    terms = [term(expr("a", "Gt", "many")), term(expr("a", "In", "b"), expr("a", "In", "c"))]
    weighted = [{"weight": 1, "preference": term} for term in terms]
    found = findings(resource("apps.kruise.io", "WorkloadSpread", "spec.subsets[*].preferredNodeSelector", weighted))
    assert [finding.rule for finding in found] == ["preferred-term-unparsable", "node-selector-dead-term"]


SOUND = {
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute", "tolerationSeconds": 1}],
    "topologySpreadConstraints": [{**SUPPLIED, "minDomains": 1, "labelSelector": {}, "nodeTaintsPolicy": "Honor"}],
    "affinity": {
        "nodeAffinity": {
            REQUIRED: {
                "nodeSelectorTerms": [
                    {
                        **term(expr("disk", "In", "ssd"), expr("disk", "NotIn", "hdd"), expr("cores", "Gt", "4")),
                        "matchFields": [expr("metadata.name", "In", "n1"), expr("metadata.name", "In", "n1")],
                    }
                ]
            },
            PREFERRED: [{"weight": 1, "preference": term(expr("cores", "Lt", "9"), expr("a", "Exists"))}],
        },
        **repels("web", "kubernetes.io/hostname", namespaces=["a"], **EVERYWHERE),
    },
}


def with_one_replaced(value, text):
    """Every copy of the value in which one part, or one key of a label map, is the text."""
    yield text
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], new, *value[i + 1 :]] for new in with_one_replaced(item, text))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from ({**value, key: new} for new in with_one_replaced(item, text))
            if key in ("nodeSelector", "matchLabels"):
                yield {**value, key: {text: "a"}}


@pytest.mark.parametrize(
    ("group", "kind", "path", "parameter"),
    [
        ("argoproj.io", "Workflow", "spec.templates[*]", "{{inputs.parameters.x}}"),
        ("argoproj.io", "CronWorkflow", "spec.workflowSpec", "a-{{= workflow.parameters['x'] }}"),
        ("tekton.dev", "TaskRun", "spec.podTemplate", "$(params.x)"),
        ("clickhouse.altinity.com", "ClickHouseInstallation", "spec.templates.podTemplates[*].spec", "{chi}"),
    ],
)
def test_a_parameter_may_stand_anywhere(group, kind, path, parameter):
    copies = list(with_one_replaced(SOUND, parameter))
    assert len(copies) > 70
    assert findings(*(resource(group, kind, path, copy) for copy in copies)) == []
    beside = {"nodeSelector": {"a": parameter, "b": "not valid"}}
    assert len(findings(resource(group, kind, path, beside))) == 1
    assert len(findings(resource("argoproj.io", "Rollout", "spec.template.spec", beside))) == 2
