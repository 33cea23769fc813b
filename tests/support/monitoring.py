"""The monitor as the install runs it, and a Prometheus that scrapes it."""

import re
from contextlib import suppress

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.control_plane import session
from tests.support.installed import Install, Replica
from tests.support.process import ROOT, Process, free_port, tool

ALERTS = ROOT / "deploy/alerts.yaml"


class MonitorPod(Replica):
    is_monitor = True

    def get(self, route):
        """Returns None while nothing listens."""
        with suppress(requests.ConnectionError):
            return session("").get(f"http://127.0.0.1:{self.port}{route}", timeout=30)
        return None

    def wait_ready(self):
        self.process.wait_until(lambda: self.get("/readyz"), "the monitor to be ready")

    def series(self, metric):
        """Returns each value by its labels' values, which are in the order of the labels' names."""
        samples = (s for family in text_string_to_metric_families(self.get("/metrics").text) for s in family.samples)
        return {tuple(value for _, value in sorted(s.labels.items())): s.value for s in samples if s.name == metric}


class MonitorInstall(Install):
    """Stores the install's accounts, rights and policy, but no webhook and no Deployment."""

    replica_type = MonitorPod

    def apply(self):
        self.yaml = self.manifests()
        objects = yaml.safe_load_all(self.yaml)
        kept = [obj for obj in objects if not obj["kind"].endswith(("WebhookConfiguration", "Deployment"))]
        return self.plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(kept))


class Prometheus:
    """Use as a context manager. It has the shipped alerts, each of which waits for one second only."""

    def __init__(self, directory, monitor_port):
        self._dir, self.port = directory, free_port()
        (directory / "alerts.yaml").write_text(re.sub(r"for: \w+", "for: 1s", ALERTS.read_text()))
        # As with a ServiceMonitor, the target has a namespace of its own.
        target = {"targets": [f"127.0.0.1:{monitor_port}"], "labels": {"namespace": "berth-system"}}
        configuration = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [{"job_name": "berth-monitor", "honor_labels": True, "static_configs": [target]}],
        }
        (directory / "prometheus.yaml").write_text(yaml.safe_dump(configuration))

    def __enter__(self):
        flags = [f"--config.file={self._dir}/prometheus.yaml", f"--storage.tsdb.path={self._dir}/data"]
        command = [tool("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"]
        self.process = Process(command, self._dir / "prometheus.log")
        return self

    def __exit__(self, *_):
        self.process.kill()

    def wait_scraped(self):
        def is_up():
            with suppress(requests.RequestException):
                return self.query("up == 1")
            return False

        self.process.wait_until(is_up, "the first scrape")

    def api(self, path, **params):
        response = session("").get(f"http://127.0.0.1:{self.port}/api/v1/{path}", params=params, timeout=30)
        response.raise_for_status()
        return response.json()["data"]

    def query(self, expr):
        return self.api("query", query=expr)["result"]

    def firing(self, name):
        alerts = self.api("alerts")["alerts"]
        return [alert for alert in alerts if (alert["labels"]["alertname"], alert["state"]) == (name, "firing")]
