"""Cut cluster objects down to the fields that placement reads."""

from typing import Any

from webhook.model.paths import Obj

# A mapping keeps its keys, True keeps all below, and a list applies the shape to each item.
Shape = dict[str, Any]


def _keep(*keys: str) -> Shape:
    return dict.fromkeys(keys, True)


def _metadata(*annotations: str) -> Shape:
    kept = _keep("name", "namespace", "labels", "deletionTimestamp")
    return {**kept, "annotations": _keep(*annotations)} if annotations else kept


SHAPES: dict[str, Shape] = {
    "Node": {
        "metadata": _metadata(),
        "spec": _keep("unschedulable", "taints"),
        "status": {"allocatable": True, "conditions": _keep("type", "status")},
    },
    "CSINode": {"metadata": _metadata(), "spec": True},
    "StorageClass": {
        "metadata": _metadata("storageclass.kubernetes.io/is-default-class"),
        **_keep("provisioner", "volumeBindingMode", "allowedTopologies"),
    },
}


def trim(kind: str, obj: Obj) -> Obj:
    """A kind with no shape is kept whole."""
    trimmed: Obj = _cut(obj, SHAPES.get(kind, True))
    return trimmed


def _cut(value: Any, shape: Any) -> Any:
    if shape is True:
        return value
    if isinstance(value, list):
        return [_cut(item, shape) for item in value]
    if isinstance(value, dict):
        return {key: _cut(value[key], inner) for key, inner in shape.items() if key in value}
    return value
