"""Lists the operators that make PodDisruptionBudgets, and what each does when a node is cordoned."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from webhook.model.findings import Problem
from webhook.model.owners import Owner, owner_of
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.selectors import Labels


class Switchover(NamedTuple):
    """Describes an operator that promotes a replica once the primary's node is cordoned, and swaps their labels."""

    cluster_key: str  # the label that names the database to which a pod belongs
    role_keys: tuple[str, ...]
    primary_roles: tuple[str, ...]
    moves_lone_primary: bool = False  # with no replica at all, it deletes the pod itself

    def role_in(self, labels: Labels) -> str:
        return next((labels[key] for key in self.role_keys if key in labels), "") if self.cluster_key in labels else ""


class NodePods(NamedTuple):
    """Describes an operator that runs a pod on each node, and deletes its budget once the volumes are detached."""

    owner_kind: str
    driver: str


class BudgetOperator(NamedTuple):
    name: str
    group: str  # of its custom resources
    marks: tuple[tuple[str, str | None], ...]  # its budgets select by one of these labels; None is any value
    behaviour: str  # a sentence for someone whose drain the budget holds
    remedy: str
    sets_owner: bool = True  # If this is false, only `marks` identify its budgets.
    namespace: str = ""  # If other pods may have the same labels, `marks` count only in this namespace.
    switchover: Switchover | None = None
    node_pods: NodePods | None = None
    # These checks, by kind, find a resource from which the operator makes a budget that allows no eviction.
    resource_checks: Mapping[str, Callable[[Obj], Iterator[Problem]]] = {}


def _single_instance(cluster: Obj) -> Iterator[Problem]:
    spec = mapping(cluster.get("spec"))
    window = mapping(spec.get("nodeMaintenanceWindow"))
    in_maintenance = window.get("inProgress") is True and window.get("reusePVC") is not False
    if spec.get("instances") == 1 and spec.get("enablePDB") is not False and not in_maintenance:
        message = (
            "CloudNativePG's budget never lets the primary be evicted, and one instance has no replica to take over"
        )
        yield Problem(("spec", "instances"), message, "instances: 1", CLOUDNATIVE_PG.remedy)


def _strimzi_templates(resource: Obj) -> Iterator[Problem]:
    for part in (("kafka",), ("zookeeper",), ()):
        path = ("spec", *part, "template", "podDisruptionBudget", "maxUnavailable")
        if dig(resource, *path) == 0:
            message = "Strimzi makes a budget of this that allows no eviction"
            remedy = "Set it to 1 here, unless Strimzi's Drain Cleaner moves these Kafka or ZooKeeper pods."
            yield Problem(path, message, "maxUnavailable: 0", remedy if part else "Set it to 1 here.")


_ELASTIC_ROLES = {
    "master": ("master",),
    "data": ("data", "data_content", "data_hot", "data_warm", "data_cold"),
    "ingest": ("ingest",),
}


def _elastic_node_sets(elasticsearch: Obj) -> Iterator[Problem]:
    template, at = dig(elasticsearch, "spec", "podDisruptionBudget"), ("spec", "podDisruptionBudget", "spec")
    node_sets = sequence(dig(elasticsearch, "spec", "nodeSets"))
    counts = [dig(node_set, "count") or 0 for node_set in node_sets]
    if template == {} or any(type(count) is not int for count in counts):  # an empty template turns the budget off
        return
    if written := mapping(dig(template, "spec")):
        blocking: dict[str, tuple[Any, ...]] = {"maxUnavailable": (0, "0%"), "minAvailable": ("100%",)}
        for field in (field for field, values in blocking.items() if written.get(field) in values):
            setting, path = f"{field}: {written[field]}", (*at, field)
            yield Problem(
                path,
                f"ECK makes a budget with {setting}, which allows no eviction",
                setting,
                "Let one pod go here, or remove this spec.",
            )
        return
    for role in _ELASTIC_ROLES if sum(counts) > 1 else ():
        if sum(count for count, node_set in zip(counts, node_sets, strict=True) if _has_role(node_set, role)) == 1:
            message = f"with only one {role} node, the budget that ECK makes under a Basic licence allows no eviction"
            yield Problem(
                ("spec", "nodeSets"), message, role, f"Run a second {role} node, or set spec.podDisruptionBudget."
            )
            return


def _has_role(node_set: Any, role: str) -> bool:
    def setting(name: str) -> Any:
        return mapping(dig(node_set, "config")).get(f"node.{name}", dig(node_set, "config", "node", name))

    if (roles := setting("roles")) is None:
        return setting(role) not in (False, "false")
    return any(name in _ELASTIC_ROLES[role] for name in sequence(roles))


# cloudnative-pg/cloudnative-pg: pkg/specs/poddisruptionbudget.go, internal/controller/{cluster_create,replicas}.go
CLOUDNATIVE_PG = BudgetOperator(
    "CloudNativePG",
    "postgresql.cnpg.io",
    (("cnpg.io/cluster", None),),
    "On a cordon it normally switches over, but only to a ready replica on a node that is not cordoned.",
    "Have a ready replica on another node (spec.instances: 2 or more), or set spec.enablePDB: false in the Cluster "
    "and accept the downtime.",
    switchover=Switchover("cnpg.io/cluster", ("cnpg.io/instanceRole", "role"), ("primary",)),
    resource_checks={"Cluster": _single_instance},
)

OPERATORS = (
    CLOUDNATIVE_PG,
    # longhorn/longhorn-manager: controller/instance_manager_controller.go
    BudgetOperator(
        "Longhorn",
        "longhorn.io",
        (("longhorn.io/component", "instance-manager"),),
        "On a cordon it deletes the budget once no volume is attached to the node, unless the node has a volume's "
        "last healthy replica.",
        "Detach the node's volumes and give each a healthy replica elsewhere, or set Longhorn's node-drain-policy to "
        "block-for-eviction-if-contains-last-replica, which moves such replicas.",
        sets_owner=False,
        node_pods=NodePods("InstanceManager", "driver.longhorn.io"),
    ),
    # longhorn/longhorn-manager: controller/kubernetes_pdb_controller.go
    BudgetOperator(
        "Longhorn",
        "longhorn.io",
        (("app", "csi-attacher"), ("app", "csi-provisioner")),
        "It keeps the budget for as long as any of its volumes is attached.",
        "Run a second replica on another node, through Longhorn's own install, or detach every volume.",
        sets_owner=False,
        namespace="longhorn-system",
    ),
    # elastic/cloud-on-k8s: pkg/controller/elasticsearch/pdb/
    BudgetOperator(
        "ECK",
        "elasticsearch.k8s.elastic.co",
        (("elasticsearch.k8s.elastic.co/cluster-name", None),),
        "It does nothing on a cordon. By default it lets one pod go only while Elasticsearch is green, and none if "
        "there is just one master, data or ingest node among several.",
        "Bring Elasticsearch's health to green and run two nodes of each role, or set spec.podDisruptionBudget in the "
        "Elasticsearch.",
        resource_checks={"Elasticsearch": _elastic_node_sets},
    ),
    # strimzi/strimzi-kafka-operator: cluster-operator/.../model/PodDisruptionBudgetUtils.java
    BudgetOperator(
        "Strimzi",
        "kafka.strimzi.io",
        (("strimzi.io/cluster", None),),
        "It does nothing on a cordon. Only with its Drain Cleaner does it move Kafka's pods itself.",
        "Have every pod ready, and set template.podDisruptionBudget.maxUnavailable to at least 1 in Strimzi's own "
        "resource, or run the Drain Cleaner.",
        resource_checks=dict.fromkeys(
            ("Kafka", "KafkaConnect", "KafkaMirrorMaker2", "KafkaBridge"), _strimzi_templates
        ),
    ),
    # kubevirt/kubevirt: docs/handling-eviction-requests.md. Its webhook starts the migration.
    BudgetOperator(
        "KubeVirt",
        "kubevirt.io",
        (("kubevirt.io/created-by", None),),
        "It answers an eviction with a live migration, which needs another node with a place for the virtual machine, "
        "and ReadWriteMany volumes.",
        "Give it such a node, or stop the virtual machine. With evictionStrategy: None, a drain shuts it down.",
    ),
    # zalando/postgres-operator: pkg/cluster/{k8sres,pod}.go, pkg/controller/node.go. The labels are its defaults.
    BudgetOperator(
        "Zalando's Postgres operator",
        "acid.zalan.do",
        (("application", "spilo"),),
        "On a cordon it normally switches over to a ready replica, or restarts a lone instance elsewhere. It does not "
        "if the node has its node_readiness_label, and a switchover waits for the maintenance window.",
        "Have a ready replica on another node and switch over with patronictl, or set enable_pod_disruption_budget: "
        "false in the operator's configuration.",
        sets_owner=False,
        switchover=Switchover("cluster-name", ("spilo-role",), ("master", "primary"), moves_lone_primary=True),
    ),
)
_NODE_POD_OWNERS = {(entry.group, entry.node_pods.owner_kind) for entry in OPERATORS if entry.node_pods}


class BudgetManager(NamedTuple):
    """Identifies what would undo an edit of a budget. The operator is known, or the owner, or both."""

    operator: BudgetOperator | None
    owner: Owner | None

    def __str__(self) -> str:
        owner = f"{self.owner.kind} {show(self.owner.name)}" if self.owner else ""
        if self.operator is None:
            return f"the controller of {owner}"
        return f"{self.operator.name}, for {owner}" if owner else self.operator.name

    @property
    def behaviour(self) -> str:
        return self.operator.behaviour if self.operator else "What it does on a cordon is not known."

    @property
    def remedy(self) -> str:
        if self.operator or not self.owner:
            return self.operator.remedy if self.operator else ""
        return f"Change the budget or the replicas through {self.owner.kind} {show(self.owner.name)}."


def manager_of(budget: Obj, *, owners_known: bool = True) -> BudgetManager | None:
    """Returns what manages a budget, if anything does.

    A person's own budget may select an operator's pods, so the selector counts only where no owner is expected.
    """
    owner = owner_of(budget.get("metadata"))
    for operator in OPERATORS:
        by_marks = not operator.sets_owner or not (owner or owners_known)
        if by_marks and _is_marked(operator, budget):
            return BudgetManager(operator, owner)
    return owner and BudgetManager(next((entry for entry in OPERATORS if entry.group == owner.group), None), owner)


def is_made_for_its_node(owner: Owner | None) -> bool:
    """Says whether a pod of this controller is never made again on another node, as with any group's DaemonSet."""
    return owner is not None and (owner.kind == "DaemonSet" or owner[:2] in _NODE_POD_OWNERS)


def _is_marked(operator: BudgetOperator, budget: Obj) -> bool:
    selected = mapping(dig(budget, "spec", "selector", "matchLabels"))
    is_there = operator.namespace in ("", text(dig(budget, "metadata", "namespace")))
    return is_there and any(key in selected and value in (None, selected[key]) for key, value in operator.marks)


def overlap_remedy(unmanaged: list[str]) -> str:
    """Returns the remedy for two budgets that select one pod. `unmanaged` names those that may be edited."""
    if len(unmanaged) == 2:
        return "Narrow one of the selectors, or remove one budget."
    if unmanaged:
        return f"Narrow the selector of {show(unmanaged[0])}, or remove it. An operator manages the other."
    return "Operators manage both, so turn one off in its operator's own resource."
