"""The monitor's metrics. A scrape reads the last answers, and never waits for a pass."""

import time
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.monitor.events import EventWriter
from webhook.monitor.passes import Passes
from webhook.monitor.questions import Series
from webhook.monitor.watched import WatchedCluster


class MonitorMetrics(Collector):
    def __init__(self, watched: WatchedCluster, passes: Sequence[Passes], events: EventWriter) -> None:
        self._watched, self._passes, self._events = watched, passes, events

    def collect(self) -> Iterator[Metric]:
        answered = {each.question: last for each in self._passes if (last := each.last)}
        for question, last in answered.items():
            yield _gauge(question.metric, question.help, question.labels, last.answer.series)
        to_timestamp = time.time() - time.monotonic()
        yield _gauge(
            "berth_monitor_last_success_timestamp_seconds",
            "When the question's answer was last known to hold, or 0 before the first.",
            ["question"],
            {(each.question.name,): 0 for each in self._passes}
            | {(question.name,): round(last.held_at + to_timestamp, 1) for question, last in answered.items()},
        )
        yield _gauge(
            "berth_monitor_series_dropped",
            "Series that were left out of the question's gauge, since it has too many.",
            ["question"],
            {(question.name,): last.answer.dropped for question, last in answered.items()},
        )
        yield _gauge(
            "berth_monitor_unchecked_objects",
            "Objects of which the answer says nothing. The log names them.",
            ["question"],
            {(question.name,): len(last.answer.unchecked) for question, last in answered.items()},
        )
        yield _gauge(
            "berth_monitor_suppressed_findings",
            "Findings that have no series, because of the policy's mode `audit` or an exemption.",
            ["reason"],
            {(reason,): number for last in answered.values() for reason, number in last.answer.suppressed.items()},
        )
        yield _gauge(
            "berth_monitor_kind_unreadable",
            "The watch of this kind is forbidden or failing.",
            ["kind", "reason"],
            dict.fromkeys(self._watched.unreadable.items(), 1),
        )
        yield _gauge(
            "berth_monitor_pass_duration_seconds",
            "How long the question's last pass took.",
            ["question"],
            {(each.question.name,): each.seconds for each in self._passes},
        )
        passes = CounterMetricFamily("berth_monitor_passes", "Passes that have ended.", labels=["question", "outcome"])
        for each in self._passes:
            for outcome, number in each.outcomes.items():
                passes.add_metric([each.question.name, outcome], number)
        events = CounterMetricFamily("berth_monitor_events", "Attempts to write an Event.", labels=["outcome"])
        for outcome, number in self._events.outcomes.items():
            events.add_metric([outcome], number)
        yield from (passes, events)


def _gauge(name: str, text: str, labels: Sequence[str], series: Mapping[Series, float]) -> Metric:
    gauge = GaugeMetricFamily(name, text, labels=labels)
    for values, number in series.items():
        gauge.add_metric(values, number)
    return gauge
