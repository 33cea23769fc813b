"""Finds the places in custom resources whose pods are meant to run on every node, as a DaemonSet's are."""

from webhook.model.paths import dig, text
from webhook.model.sites import Site

_KINDS = ("DaemonSet", "BroadcastJob")  # of any API group, such as OpenKruise's
_PATH_STEPS = ("daemonSet", "envoyDaemonSet")  # ECK's Beat; Envoy Gateway's EnvoyProxy
_KINDS_WITH_MODE = ("OpenTelemetryCollector", "PrometheusAgent")


def runs_on_every_node(site: Site) -> bool:
    if site.kind.kind in _KINDS_WITH_MODE:
        return site.path == ("spec",) and text(dig(site.obj, "spec", "mode")).lower() == "daemonset"
    return site.kind.kind in _KINDS or any(step in _PATH_STEPS for step in site.path)
