"""What holds a drain beside a plain budget: operators' pods and budgets, finalizers, and webhooks on evictions."""

from tests.support.disrupting import READY
from tests.support.explaining import budget
from tests.support.generated import named
from tests.support.objects import pod
from tests.support.operators import owned

ADMISSION = "admissionregistration.k8s.io/v1"
EVICTIONS = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
KAFKA = {"strimzi.io/cluster": "bus", "strimzi.io/kind": "Kafka", "strimzi.io/name": "bus-kafka"}


def member(name, owner, host, labels=None, **spec):
    """A ready pod of a controller, which is given as to `owned`."""
    return {**owned(pod(name, labels=labels, nodeName=host, **spec), owner), "status": READY}


def with_metadata(obj, **fields):
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def cnpg(*hosts, **spec):
    """A database whose first instance is the primary, with the budgets that CloudNativePG makes."""
    owner = "postgresql.cnpg.io/v1/Cluster/db"
    primary, replica = ({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": role} for role in ("primary", "replica"))
    budgets = [budget("db-primary", {"matchLabels": primary}, minAvailable=1)]
    if len(hosts) > 2:
        budgets.append(budget("db", {"matchLabels": replica}, minAvailable=len(hosts) - 2))
    pods = [member(f"db-{i}", owner, host, replica if i else primary, **spec) for i, host in enumerate(hosts)]
    return [*pods, *(owned(obj, owner) for obj in budgets)]


def zalando_budget(labels, **amount):
    return budget(
        "postgres-db-pdb", {"matchLabels": {"application": "spilo", "cluster-name": "db", **labels}}, **amount
    )


def zalando(*hosts):
    labels = [{"application": "spilo", "cluster-name": "db", "spilo-role": role} for role in ("master", "replica")]
    pods = [member(f"db-{i}", "StatefulSet/db", host, labels[bool(i)]) for i, host in enumerate(hosts)]
    return [*pods, zalando_budget({"spilo-role": "master"}, minAvailable=1)]


def longhorn(host):
    labels = {"longhorn.io/component": "instance-manager", "longhorn.io/node": host}
    manager = member(f"manager-{host}", f"longhorn.io/v1beta2/InstanceManager/manager-{host}", host, labels)
    return [manager, budget(f"manager-{host}", {"matchLabels": labels}, minAvailable=1)]


def virtual_machine(host, **spec):
    """Its pod and its budget, and KubeVirt's webhook."""
    owner, labels = "kubevirt.io/v1/VirtualMachineInstance/vm", {"kubevirt.io/created-by": "1"}
    launcher = member("virt-launcher-vm", owner, host, {**labels, "kubevirt.io": "virt-launcher"}, **spec)
    hook = webhook("virt-launcher-eviction-interceptor.kubevirt.io", failurePolicy="Ignore")
    return [launcher, owned(budget("vm", {"matchLabels": labels}, minAvailable=1), owner), hook]


def kafka_budget(least):
    """Strimzi does not mark its resource as the controller."""
    made = owned(budget("bus-kafka", {"matchLabels": KAFKA}, minAvailable=least), "kafka.strimzi.io/v1/Kafka/bus")
    made["metadata"]["ownerReferences"][0]["controller"] = False
    return made


def brokers(*hosts):
    return [member(f"bus-{i}", "core.strimzi.io/v1/StrimziPodSet/bus", host, KAFKA) for i, host in enumerate(hosts)]


def webhook(name="guard", kind="Validating", rule=None, **settings):
    """A configuration with one webhook, whose Service does not exist."""
    hook = {
        "name": f"{name}.example.com",
        "clientConfig": {"service": {"name": "missing", "namespace": "default"}, "caBundle": "Cg=="},
        "rules": [{**EVICTIONS, **(rule or {})}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        **settings,
    }
    return named(ADMISSION, f"{kind}WebhookConfiguration", name, webhooks=[hook])


def admission_policy(name="guard", rule=None, actions=("Deny",), bound_to=None, **constraints):
    """A policy that refuses all that it matches, and its binding."""
    constraints = {"resourceRules": [{**EVICTIONS, **(rule or {})}], **constraints}
    policy = {"matchConstraints": constraints, "validations": [{"expression": "false"}]}
    binding = {"policyName": name, "validationActions": list(actions), "matchResources": bound_to}
    return [
        named(ADMISSION, "ValidatingAdmissionPolicy", name, spec=policy),
        named(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]
