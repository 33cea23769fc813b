"""The shipped alerts under promtool, and the chart's objects for Prometheus and Grafana."""

import json
import re
import subprocess

import pytest
import yaml

from tests.install.test_deploy import by_identity, helm, manifests
from tests.support.monitoring import ALERTS
from tests.support.process import ROOT, tool
from tools.dashboard import dashboard

GROUPS = yaml.safe_load(ALERTS.read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
WEB = 'namespace="shop", kind="Deployment", name="web"'
ANSWERED = 'berth_monitor_last_success_timestamp_seconds{question="audit"}'
UNSCHEDULABLE = f'berth_finding{{rule="unschedulable", {WEB}}}'
ALWAYS = "1x90"

# The series, a value for each minute; the one alert that fires, if any; and the first minute at which it does.
STORIES = {
    "all is well": ({}, None, 0),
    "a relabel": ({UNSCHEDULABLE: ALWAYS}, "BerthWorkloadUnschedulable", 15),
    "the monitor is replaced meanwhile": (
        {UNSCHEDULABLE.replace("}", ', pod="a"}'): "1x9 stale", UNSCHEDULABLE.replace("}", ', pod="b"}'): "_x8 1x90"},
        "BerthWorkloadUnschedulable",
        15,
    ),
    "a budget": ({f'berth_finding{{rule="budget-blocks-drain", {WEB}}}': ALWAYS}, "BerthFinding", 60),
    "a rollout": (
        {
            f'berth_pending_pods{{{WEB}, verdict="blocked"}}': "2x12 stale",
            f'berth_finding{{rule="no-room", {WEB}}}': "1x12 stale",
            f'berth_finding{{rule="placement-no-longer-holds", {WEB}}}': "1x12 stale",
            'berth_drain_blocked{node="n1", verdict="hangs"}': "1x12 stale",
        },
        None,
        0,
    ),
    "an upgrade, node after node": (
        {f'berth_drain_blocked{{node="n{n}", verdict="hangs"}}': f"{'_ ' * 20 * n}1x25 stale" for n in range(4)},
        None,
        0,
    ),
    "pods that keep coming": ({f'berth_pending_pods{{{WEB}, verdict="fits"}}': ALWAYS}, None, 0),
    "pods that stay Pending, whatever the verdict": (
        {
            f'berth_pending_pods{{{WEB}, verdict="blocked"}}': "2x7 stale",
            f'berth_pending_pods{{{WEB}, verdict="unknown"}}': "_x8 2x90",
        },
        "BerthPodsPending",
        15,
    ),
    "a node": ({'berth_drain_blocked{node="n1", verdict="strands"}': ALWAYS}, "BerthDrainBlocked", 60),
    "a zone": ({f'berth_outage_workload{{zone="a", {WEB}, verdict="down"}}': ALWAYS}, "BerthZoneLossTakesDown", 60),
    "an unknown drain": ({'berth_drain_blocked{node="n1", verdict="unknown"}': ALWAYS}, "BerthCannotTell", 60),
    "an unknown outage": (
        {f'berth_outage_workload{{zone="a", {WEB}, verdict="unknown"}}': ALWAYS},
        "BerthCannotTell",
        60,
    ),
    "an unchecked object": ({'berth_monitor_unchecked_objects{question="audit"}': ALWAYS}, "BerthCannotTell", 60),
    "no monitor": ({ANSWERED: "0 stale"}, "BerthMonitorDown", 11),
    "no answer": ({ANSWERED: "0x90"}, "BerthMonitorStale", 26),
    "no right": (
        {'berth_monitor_kind_unreadable{kind="Job", reason="forbidden"}': ALWAYS},
        "BerthMonitorCannotRead",
        15,
    ),
    "a cut": ({'berth_monitor_series_dropped{question="audit"}': ALWAYS}, "BerthMonitorSeriesDropped", 60),
    "no forecasts": ({'berth_forecasts_total{outcome="stale"}': "0+1x90"}, "BerthForecastsMissed", 61),
    "one forecast is late": ({'berth_forecasts_total{outcome="out-of-time"}': "0 1x90"}, None, 0),
    "no Events": ({'berth_monitor_events_total{outcome="failed"}': "0+1x90"}, "BerthMonitorEventsFailing", 31),
    "one Event is lost": ({'berth_monitor_events_total{outcome="failed"}': "0 1x90"}, None, 0),
}


def promtool(*args):
    done = subprocess.run([tool("promtool"), *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_each_alert_fires_when_it_should_and_no_sooner(tmp_path):
    def case(name, series, alert, minute):
        series = {'up{job="berth"}': ALWAYS, ANSWERED: "0+60x90", **series}
        firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
        expected = {minute - 1: [], minute: [{"labels": f'{{alertname="{alert}"}}', "value": 1}]} if alert else {}
        checks = [{"expr": firing, "eval_time": f"{at}m", "exp_samples": samples} for at, samples in expected.items()]
        never = {"expr": 'count_over_time(ALERTS{alertstate="firing"}[2h])', "eval_time": "90m", "exp_samples": []}
        inputs = [{"series": selector, "values": values} for selector, values in series.items()]
        return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": checks or [never]}

    cases = [case(name, *story) for name, story in STORIES.items()]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yaml")
    assert {alert for _, alert, _ in STORIES.values() if alert} >= {rule["alert"] for rule in GROUPS[1]["rules"]}


def test_each_alert_has_its_section_in_the_runbook():
    sections = re.findall(r"(?m)^### (Berth\w+)$", (ROOT / "docs/monitor.md").read_text())
    assert sorted(sections) == sorted(rule["alert"] for rule in RULES)
    assert [rule["annotations"]["runbook_url"] for rule in RULES] == [
        f"docs/monitor.md#{rule['alert'].lower()}" for rule in RULES
    ]


def rendered(**values):
    done = helm({name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")} | values)
    assert done.returncode == 0, done.stderr
    return {(kind, name): obj for (kind, _, name), obj in by_identity(done.stdout).items()}


def test_the_chart_ships_the_alerts_and_the_dashboard(tmp_path):
    objects = rendered(prometheusRule={"enabled": True, "labels": {"release": "kps"}, "runbookUrl": "https://a.test/b"})
    rule, board = objects["PrometheusRule", "berth"], objects["ConfigMap", "berth-dashboard"]
    assert json.dumps(rule["spec"]["groups"], sort_keys=True) == json.dumps(GROUPS, sort_keys=True).replace(
        "docs/monitor.md", "https://a.test/b"
    )
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rule["spec"]))
    promtool("check", "rules", tmp_path / "rules.yaml")
    assert rule["metadata"]["labels"] == {"app.kubernetes.io/name": "berth", "release": "kps"}
    assert (board["metadata"]["labels"]["grafana_dashboard"], board["data"]) == ("1", {"berth.json": dashboard()})


@pytest.mark.parametrize("has_monitor", [True, False])
def test_the_service_monitor_and_the_network_policies_reach_each_pod(has_monitor):
    objects = rendered(monitor={"enabled": has_monitor}, networkPolicy={"enabled": True})
    scraped, names = objects["ServiceMonitor", "berth"]["spec"], ["berth-monitor"] * has_monitor + ["berth"]
    for name, endpoint in zip(names, scraped["endpoints"], strict=True):
        service, template = objects["Service", name], objects["Deployment", name]["spec"]["template"]
        (port,), policy = template["spec"]["containers"][0]["ports"], objects["NetworkPolicy", name]["spec"]
        assert scraped["selector"]["matchLabels"] == service["metadata"]["labels"]
        assert (endpoint["port"], endpoint["honorLabels"]) == (service["spec"]["ports"][0]["name"], True)
        assert service["spec"]["ports"][0]["targetPort"] == port["name"]
        assert service["spec"]["selector"] == policy["podSelector"]["matchLabels"] == template["metadata"]["labels"]
        assert template["metadata"]["labels"] == {"app.kubernetes.io/name": name}
        assert policy["ingress"][0]["ports"][0]["port"] == port["containerPort"]
    assert [group["name"] for group in objects["PrometheusRule", "berth"]["spec"]["groups"]] == names[::-1]
    assert any(name == "berth-monitor" for _, name in objects) == has_monitor


def test_the_monitor_may_write_nothing_but_events_and_read_no_secret():
    rules = manifests()["ClusterRole", None, "berth-monitor"]["rules"]
    assert [rule["resources"] for rule in rules if set(rule["verbs"]) - {"list", "watch"}] == [["events"]]
    assert not {"secrets", "configmaps"} & {
        r for rule in rules if "resourceNames" not in rule for r in rule["resources"]
    }
