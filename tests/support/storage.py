"""Small storage objects for tests."""

from tests.support.objects import claim, pod, volume
from webhook.model.annotations import BIND_COMPLETED
from webhook.model.cluster import Cluster
from webhook.model.labels import ZONE
from webhook.model.resources import trim

EBS = "ebs.csi.aws.com"
EKS_AUTO, AZURE_DISK, VSPHERE = "ebs.csi.eks.amazonaws.com", "disk.csi.azure.com", "csi.vsphere.vmware.com"
QUICK_BINDER = ("--pvclaimbinder-sync-period=1s",)  # a claim that misses its volume waits for the next round


def ebs_volume(name="disk", **fields):
    """A disk that berth ties to its zone even where it sees no nodes."""
    return volume(name, **{"source": csi(name), **fields})


def storage_class(name, provisioner="kubernetes.io/no-provisioner", **fields):
    metadata = {"name": name}
    typed = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
    return {**typed, "metadata": metadata, "provisioner": provisioner, **fields}


def csinode(name, counts):
    """`counts` is by driver; None means that the driver gives no count."""
    drivers = [
        {"name": driver, "nodeID": name, **({} if count is None else {"allocatable": {"count": count}})}
        for driver, count in counts.items()
    ]
    typed = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode"}
    return {**typed, "metadata": {"name": name}, "spec": {"drivers": drivers}}


def limits_config_map(text):
    metadata = {"name": "berth-volume-limits", "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"limits.yaml": text}}


def pooled(name, zone, storage_class="pool", key=ZONE, **spec):
    """An Available volume."""
    made = volume(name, labels={key: zone} if zone else {}, storageClassName=storage_class, **spec)
    return {**made, "status": {"phase": "Available"}}


def csi(handle, driver=EBS):
    return {"csi": {"driver": driver, "volumeHandle": handle}}


def mounts(*claims):
    """A pod's `volumes`."""
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": claim}} for i, claim in enumerate(claims)]


def watched(*objects):
    """A Cluster that holds these objects as a watch would."""
    cluster = Cluster()
    for obj in objects:
        cluster.put(obj["kind"], trim(obj["kind"], obj))
    return cluster


def provisioned(made, *, identity=True):
    """With the annotation, which the vendors' templates carry too, and the attribute that only a provisioner sets."""
    made["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "a.driver"}
    if identity:
        made["spec"]["csi"]["volumeAttributes"] = {"storage.kubernetes.io/csiProvisionerIdentity": "1-8081-a.driver"}
    return made


def bound_pod(plane, name):
    """Create a pod and its claim, which is bound to the volume of this name as the binder would leave it."""
    data = claim(name, volumeName=name)
    data["metadata"]["annotations"] = {BIND_COMPLETED: "yes"}
    plane.create(data)
    return plane.create(pod(name, volumes=mounts(name)))


def account(plane, name, *grants):
    """A kubeconfig with no more than these rights, each a tuple of arguments to `kubectl create clusterrole`."""
    plane.kubectl("create", "serviceaccount", name)
    for index, grant in enumerate(grants):
        role = f"{name}-{index}"
        plane.kubectl("create", "clusterrole", role, *grant)
        plane.kubectl("create", "clusterrolebinding", role, f"--clusterrole={role}", f"--serviceaccount=default:{name}")
    return plane.kubeconfig_for(plane.kubectl("create", "token", name).stdout.strip(), name)
