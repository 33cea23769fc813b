"""The Grafana dashboard that the chart ships."""

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_CHOSEN = 'namespace=~"$namespace"'
_FINDINGS = f"max by (rule, namespace, kind, name) (berth_finding{{{_CHOSEN}}})"
_PENDING = f"max by (namespace, kind, name, verdict) (berth_pending_pods{{{_CHOSEN}}})"
_DRAINS = "max by (node, verdict) (berth_drain_blocked)"
_OUTAGES = f"max by (zone, namespace, kind, name, verdict) (berth_outage_workload{{{_CHOSEN}}})"
_ANSWERED = "max by (question) (berth_monitor_last_success_timestamp_seconds)"
_WIDTH = 24


def _panel(type_, title, width, height, target, defaults=None, **more):
    return {
        "type": type_,
        "title": title,
        "gridPos": {"w": width, "h": height},
        "datasource": _SOURCE,
        "targets": [{"refId": "A", **target}],
        "fieldConfig": {"defaults": defaults or {}, "overrides": []},
        **more,
    }


def _total(title, question, expr):
    """It shows 0 only while the answer is recent, so that a monitor which is down does not look like good news."""
    is_recent = f'time() - max(berth_monitor_last_success_timestamp_seconds{{question="{question}"}}) < 900'
    target = {"expr": f"({expr} or vector(0)) and ({is_recent})", "instant": True}
    steps = [{"color": "text", "value": None}, {"color": "orange", "value": 1}]
    return _panel("stat", title, 6, 4, target, {"noValue": "Not known", "thresholds": {"steps": steps}})


def _table(title, expr, value="", width=12, unit="none"):
    """`value` is the heading of the column of numbers, which is hidden without one."""
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value}}
    target = {"expr": expr, "instant": True, "format": "table"}
    defaults = {"unit": unit, "custom": {"filterable": True}}
    return _panel("table", title, width, 8, target, defaults, transformations=[{"id": "organize", "options": columns}])


def _graph(title, expr, legend, unit="none"):
    return _panel("timeseries", title, 12, 8, {"expr": expr, "legendFormat": legend}, {"unit": unit})


def dashboard():
    panels = [
        _total("Findings", "audit", f"count({_FINDINGS})"),
        _total("Pods that are Pending or missing", "pending", f"sum({_PENDING})"),
        _total("Nodes that may not drain", "drain", f"count({_DRAINS})"),
        _total("Workloads that a lost zone may hurt", "outage", f"count(max by (namespace, kind, name) ({_OUTAGES}))"),
        _table("Findings", _FINDINGS),
        _table("Pending", _PENDING, "pods"),
        _table("Drains", _DRAINS),
        _table("The loss of a zone", _OUTAGES, "replicas that would not run"),
        _graph("Findings by rule", f"count by (rule) ({_FINDINGS})", "{{rule}}"),
        _graph("Pending pods by verdict", f"sum by (verdict) ({_PENDING})", "{{verdict}}"),
        _table("Age of each answer", f"time() - {_ANSWERED}", "age", 6, "s"),
        _table("Kinds that cannot be read", "max by (kind, reason) (berth_monitor_kind_unreadable)", width=6),
        _table("Objects that were not checked", "max by (question) (berth_monitor_unchecked_objects)", "objects", 6),
        _table("Series that are left out", "max by (question) (berth_monitor_series_dropped)", "series", 6),
    ]
    x = y = 0
    for number, panel in enumerate(panels, 1):
        panel["id"], position = number, panel["gridPos"]
        position |= {"x": x, "y": y}
        x = (x + position["w"]) % _WIDTH
        y += position["h"] * (x == 0)
    namespaces = {
        "name": "namespace",
        "type": "query",
        "datasource": _SOURCE,
        "query": 'label_values({__name__=~"berth_finding|berth_pending_pods|berth_outage_workload"}, namespace)',
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        "uid": "berth",
        "title": "berth",
        "schemaVersion": 39,
        "refresh": "1m",
        "time": {"from": "now-24h", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, namespaces]},
        "panels": panels,
    }
