"""What the pods of every Deployment in the install have in common. The chart has the same in `_pods.tpl`."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook import __version__
from webhook.install.options import Options
from webhook.model.paths import Obj

POLICY_FILE = "/etc/berth/policy/policy.yaml"
IN_MEMORY = {"emptyDir": {"medium": "Memory", "sizeLimit": "32Mi"}}


class PodVolume(NamedTuple):
    name: str
    mount_path: str
    source: Obj


POLICY = PodVolume("policy", "/etc/berth/policy", {"configMap": {"name": "berth-policy"}})  # a subPath never updates
TMP = PodVolume("tmp", "/tmp", IN_MEMORY)


def pod_spec(options: Options, name: str, container: Obj, volumes: Sequence[PodVolume]) -> Obj:
    """Returns a pod at the restricted Pod Security level. `name` is its container's and its ServiceAccount's."""
    shared = {
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": volume.name, "mountPath": volume.mount_path} for volume in volumes],
    }
    return {
        "serviceAccountName": name,
        # No runAsUser: OpenShift assigns its own, and elsewhere the image's USER applies.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": name, "image": _with_version(options.image), **container, **shared}],
        "volumes": [{"name": volume.name, **volume.source} for volume in volumes],
    }


def _with_version(image: str) -> str:
    """A tag and a digest both put a colon after the last slash. One before it is a registry's port."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:{__version__}"
