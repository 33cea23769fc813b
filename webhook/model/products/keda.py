"""Holds KEDA's names and defaults (apis/keda/v1alpha1/scaledobject_types.go and scaledjob_types.go)."""

from webhook.model.paths import Obj, dig, mapping

SCALED_OBJECT, SCALED_JOB = "ScaledObject", "ScaledJob"
DEFAULT_MAX_REPLICAS = 100
PAUSED, PAUSED_REPLICAS = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"
PAUSED_SCALE_OUT = "autoscaling.keda.sh/paused-scale-out"
OWN_HPA_LABEL = ("app.kubernetes.io/managed-by", "keda-operator")
OWN_HPA_PREFIX = "keda-hpa-"
JOB_LABEL = "scaledjob.keda.sh/name"


def is_set(obj: Obj, annotation: str) -> bool:
    """Says whether an annotation is on. KEDA takes any value that is not a spelling of false to mean true."""
    annotations = mapping(dig(obj, "metadata", "annotations"))
    return annotation in annotations and str(annotations[annotation]).lower() not in ("0", "f", "false")
