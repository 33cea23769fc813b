import pytest

from tests.support.checking import findings, nested, resource
from tests.support.objects import deployment, expr, pod, repels, required, term, volume
from webhook.model.sites import PREFERRED, REQUIRED

SPEC = "spec.template.spec"
SELECTOR = {"disk": "ssd"}
NODE = required(term(expr("disk", "Exists")))
TERMS = NODE["nodeAffinity"][REQUIRED]
APART = repels("web", "zone")
POD_TERM = APART["podAntiAffinity"][REQUIRED][0]
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
ANTI = f"{SPEC}.affinity.podAntiAffinity"


def misplaced(*inputs, **options):
    return [finding for finding in findings(*inputs, **options) if finding.rule == "misplaced-field"]


def at(path, value, base=None):
    """A Deployment with a value added at a dotted path."""
    obj = holder = base or deployment()
    *parents, last = path.split(".")
    for key in parents:
        holder = holder[0] if key == "0" else holder.setdefault(key, {})
    holder[last] = value
    return obj


def anti(**extra):
    return deployment(affinity={"podAntiAffinity": {REQUIRED: [{**POD_TERM, **extra}]}})


@pytest.mark.parametrize(
    ("obj", "key", "remedy"),
    [
        (deployment(nodeselector=SELECTOR), "nodeselector", "Rename it to nodeSelector."),
        (deployment(node_selectors=SELECTOR), "node_selectors", "Rename it to nodeSelector."),
        (deployment(affinty=NODE), "affinty", "Rename it to affinity."),
        (deployment(toleration=[{}]), "toleration", "Rename it to tolerations."),
        (deployment(nodename="n1"), "nodename", "Rename it to nodeName."),
        (deployment(topologySpread=[SPREAD]), "topologySpread", "Rename it to topologySpreadConstraints."),
        (deployment(affinity={"antiAffinity": {}}), "antiAffinity", "Rename it to podAntiAffinity."),
        (deployment(affinity={"nodeAffinity": {"required": TERMS}}), "required", f"Rename it to {REQUIRED}."),
        (
            deployment(affinity={"nodeAffinity": {"requiredDuringSchedulingRequiredDuringExecution": TERMS}}),
            "requiredDuringSchedulingRequiredDuringExecution",
            f"Rename it to {REQUIRED}.",
        ),
        (deployment(affinity=required({"matchExpression": []})), "matchExpression", "Rename it to matchExpressions."),
        (deployment(tolerations=[{"key": "a", "values": ["b"]}]), "values", "Rename it to value."),
        (deployment(topologySpreadConstraints=[{**SPREAD, "minDomain": 2}]), "minDomain", "Rename it to minDomains."),
        (anti(namespace="a"), "namespace", "Rename it to namespaces."),
        (at("spec.nodeSelector", SELECTOR), "nodeSelector", f"Move it to {SPEC}.nodeSelector."),
        (at("affinity", NODE), "affinity", f"Move it to {SPEC}.affinity."),
        (at("spec.template.tolerations", [{}]), "tolerations", f"Move it to {SPEC}.tolerations."),
        (at("spec.template.metadata.affinity", NODE), "affinity", f"Move it to {SPEC}.affinity."),
        (at("spec.nodeName", "n1"), "nodeName", f"Move it to {SPEC}.nodeName."),
        (at(f"{SPEC}.containers.0.affinity", NODE), "affinity", f"Move it to {SPEC}.affinity."),
        (at(f"{SPEC}.containers.0.nodeName", "n1"), "nodeName", f"Move it to {SPEC}.nodeName."),
        (at(f"{SPEC}.containers.0.resources.nodeSelectr", SELECTOR), "nodeSelectr", f"Move it to {SPEC}.nodeSelector."),
        (deployment(affinity=None, **APART), "podAntiAffinity", f"Move it to {ANTI}."),
        (deployment(affinity={"nodeSelector": SELECTOR}), "nodeSelector", f"Move it to {SPEC}.nodeSelector."),
        (deployment(affinity={"nodeAffinity": APART}), "podAntiAffinity", f"Move it to {ANTI}."),
        (deployment(affinity={"podAntiAffinity": None, REQUIRED: [POD_TERM]}), REQUIRED, f"{ANTI}.{REQUIRED}."),
        (deployment(affinity={REQUIRED: TERMS}), REQUIRED, f"{SPEC}.affinity.nodeAffinity.{REQUIRED}."),
        (deployment(affinity={"nodeAffinity": TERMS}), "nodeSelectorTerms", f"{REQUIRED}.nodeSelectorTerms."),
        (deployment(nodeSelector=None, disk="ssd"), "disk", f"Indent it under {SPEC}.nodeSelector."),
        (pod(nodeSelector=SELECTOR, **{"a.io/os": "linux"}), "a.io/os", "Indent it under spec.nodeSelector."),
        (anti(labelSelector={"app": "web"}), "app", f"{ANTI}.{REQUIRED}[0].labelSelector.matchLabels."),
        (anti(labelSelector={"topologyKey": "zone"}), "topologyKey", f"{ANTI}.{REQUIRED}[0].topologyKey."),
        (anti(matchLabels={"a": "b"}), "matchLabels", f"{ANTI}.{REQUIRED}[0].labelSelector.matchLabels."),
        (anti(weight=1), "weight", f"{ANTI}.{PREFERRED}[*].weight."),
        (deployment(affinity=required({"matchLabels": SELECTOR})), "matchLabels", "matchExpressions, matchFields."),
        (volume(affinity=NODE), "affinity", "Use spec.nodeAffinity."),
        (volume(nodeAffinity={REQUIRED: TERMS}), REQUIRED, "Rename it to required."),
        (volume(source={"local": {"nodeAffinity": {"required": TERMS}}}), "nodeAffinity", "to spec.nodeAffinity."),
        (
            {"apiVersion": "batch/v1", "kind": "CronJob", **nested("spec.jobTemplate.spec.affinity", NODE)},
            "affinity",
            "Move it to spec.jobTemplate.spec.template.spec.affinity.",
        ),
        (resource("argoproj.io", "Rollout", "spec.affinity", NODE), "affinity", f"Move it to {SPEC}.affinity."),
        (
            resource("argoproj.io", "Workflow", "spec.templates[*].container.nodeSelector", SELECTOR),
            "nodeSelector",
            "Move it to spec.templates[0].nodeSelector.",
        ),
        (
            resource("tekton.dev", "TaskRun", "spec.podTemplate.spec.affinity", NODE),
            "affinity",
            "Move it to spec.podTemplate.affinity.",
        ),
        (resource("ceph.rook.io", "CephCluster", "spec.placement.*.affinity", NODE), "affinity", "around it."),
        (
            resource("postgresql.cnpg.io", "Cluster", "spec.affinity", APART),
            "podAntiAffinity",
            "Move it to spec.affinity.additionalPodAntiAffinity.",
        ),
        (resource("monitoring.coreos.com", "Prometheus", "spec.toleration", [{}]), "toleration", "to tolerations."),
    ],
)
def test_the_key_is_named_with_its_right_place(obj, key, remedy):
    (finding,) = misplaced(obj)
    assert (finding.severity, finding.field.endswith(key)) == ("error", True), finding
    assert finding.remedy.endswith(remedy)


def test_a_key_that_means_nothing_here_yet_is_only_a_warning():
    assert [f.severity for f in misplaced(anti(fromNextRelease=1))] == ["warning"]


@pytest.mark.parametrize(
    "obj",
    [
        deployment(affinity={**NODE, **APART}, nodeSelector=SELECTOR, topologySpreadConstraints=[SPREAD]),
        deployment(nodeSelector={"affinity": "a", "nodeName": "b"}, hostname="a", fromNextRelease={"a": 1}),
        deployment(nodeSelector=None, restartPolicy="Always", fromNextRelease=True),
        at("spec.template.metadata.labels.affinity", "gpu"),
        at("metadata.annotations.nodeSelector", "{}"),
        at("metadata.managedFields", [{"fieldsV1": {"f:affinity": {"f:nodeAffinity": {"a": {}}}}}]),
        at("status.affinity", NODE),
        at("x-affinity", NODE),
        at("shared.affinity", NODE, deployment(affinity=NODE)),
        at(f"{SPEC}.volumes", [{"csi": {"volumeAttributes": {"nodeAffinity": "a"}}}]),
        {"apiVersion": "v1", "kind": "Service", "spec": {"sessionAffinity": "None", "affinity": NODE}},
    ],
)
def test_quiet(obj):
    assert misplaced(obj) == []


POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n"


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (POD + "  nodeSelector: {a: b}\n  nodeSelector: {c: d}\n", 7, 'the value {"a": "b"} on line 6'),
        (POD + "  nodeSelector:\n    a: b\n    a: c\n", 8, 'the value "b" on line 7'),
        (POD + "  nodeName: a\n  nodeName: b\n", 7, 'the value "a" on line 6'),
        (POD + "  tolerations:\n  - key: a\n    key: b\n", 8, 'the value "a" on line 7'),
        (POD + "  nodeSelector: {a: b}\nspec: {}\n", 7, "the nodeSelector under it on line 5"),
        (POD + "  nodeSelector: {a: b}\napiVersion: v1\nkind: Service\nspec: {}\n", 9, "Put --- between"),
        (POD + "  x: &d {a: c}\n  nodeSelector:\n    a: b\n    <<: *d\n", 6, 'the value "b" on line 8'),
        (
            '{"apiVersion": "v1", "kind": "Pod", "spec": {\n"nodeSelector": {"a": "b"},\n"nodeSelector": null}}',
            3,
            "line 2",
        ),
        ("kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  spec:\n    nodeSelector: {a: b, a: c}\n", 6, "line 6"),
    ],
)
def test_a_duplicate_key_that_discards_placement(content, line, words):
    (finding,) = misplaced(content)
    assert (finding.line, words in f"{finding.message} {finding.remedy}") == (line, True), finding


@pytest.mark.parametrize(
    "spec",
    [
        "  hostname: a\n  hostname: b\n",
        "  nodeSelector: {a: b}\n  nodeSelector: {a: b}\n",
        "  nodeSelector: {}\n  nodeSelector: {a: b}\n",
        "  nodeSelector: {a: b}\nspec: {nodeSelector: {a: b}, hostname: a}\n",
        "  overhead: &d {a: c}\n  nodeSelector:\n    <<: *d\n    a: b\n",
    ],
)
def test_a_duplicate_key_that_loses_no_placement(spec):
    assert findings(POD + spec) == []
