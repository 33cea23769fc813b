"""Prometheus metrics, summed over the workers. Every label takes its values from a fixed set."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

REQUESTS = Counter("berth_requests", "Admission requests answered.", ["route", "outcome"])
DECISIONS = Counter("berth_decisions", "Requests in which a rule or a feature had this outcome.", ["rule", "outcome"])
LATENCY = Histogram(
    "berth_request_duration_seconds",
    "Time from a received request to its answer.",
    ["route"],
    buckets=(0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10),
)
FORECASTS = Counter("berth_forecasts", "Reviews that asked for a forecast. Only `answered` had one.", ["outcome"])
FORECAST_OUTCOMES = ("answered", "out-of-time", "stale", "forbidden", "too-large", "failed")
CLOUD_CALLS = Counter("berth_cloud_calls", "Attempts to look a disk up in its cloud.", ["provider", "outcome"])
CLOUD_LATENCY = Histogram("berth_cloud_call_duration_seconds", "Time of one such attempt.", ["provider"])
RELOAD_ERRORS = Counter("berth_reload_errors", "Times that a bad change left the last good one in use.", ["source"])
LOG_DROPS = Counter("berth_log_lines_dropped", "Log lines that standard error had no room for.")
CERTIFICATE_EXPIRY = Gauge(
    "berth_certificate_expiry_timestamp_seconds",
    "When the serving certificate expires.",
    multiprocess_mode="livemin",
)
STATE_AGE = Gauge(
    "berth_cluster_state_age_seconds",
    "Time since the API server last confirmed the watched objects of a kind.",
    ["kind"],
    multiprocess_mode="livemax",
)

for _source in ("policy", "certificate", "limits", "secret", "credentials"):
    RELOAD_ERRORS.labels(_source)  # an alert on an increase needs the zero before it


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
