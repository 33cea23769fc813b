"""Starts the monitor's parts, and steps them until the process is told to stop."""

import threading
import time
from functools import partial
from typing import NoReturn

from prometheus_client import CollectorRegistry, ProcessCollector

from webhook import engine, log
from webhook.kube.client import Api
from webhook.kube.watch import ClusterWatch
from webhook.model.versions import features_of
from webhook.monitor.events import EventWriter
from webhook.monitor.metrics import MonitorMetrics
from webhook.monitor.passes import Passes
from webhook.monitor.questions import AUDIT, QUESTIONS, Question, Troubles
from webhook.monitor.routes import Routes
from webhook.monitor.watched import WatchedCluster
from webhook.policy import Policy
from webhook.server.metrics import RELOAD_ERRORS
from webhook.server.policy_watch import PolicyWatch
from webhook.server.version_watch import VersionWatch

_STEP_SECONDS = 0.25


def monitor(api: Api, bind: str, policy_file: str | None, interval: float, *, writes_events: bool) -> NoReturn:
    policy_watch = PolicyWatch(policy_file, None) if policy_file else None
    routes = Routes(bind)
    watched, version = WatchedCluster(ClusterWatch(api)), VersionWatch(api)
    passes, events = [Passes(question, interval) for question in QUESTIONS], EventWriter(api, interval)
    registry = CollectorRegistry()
    for collector in (MonitorMetrics(watched, passes, events), RELOAD_ERRORS, ProcessCollector(registry=None)):
        registry.register(collector)
    routes.start(registry, lambda: all(each.last for each in passes if each.question.is_urgent))
    if writes_events:
        threading.Thread(target=events.run, args=(passes[QUESTIONS.index(AUDIT)],), daemon=True).start()
    log.event("info", "monitor started", bind=bind, interval=interval, events=writes_events)

    written, policy = policy_watch.first if policy_watch else Policy(), None
    try:
        while True:
            if policy_watch and (reloaded := policy_watch.changed()):
                written = reloaded
                log.event("info", "policy reloaded")
            now, knows_version = time.monotonic(), version.settled
            before, policy = policy, engine.at_version(written, version.version)
            if policy != before and (caveat := features_of(policy.scheduling.kubernetes_version).caveat):
                log.event("warning", "unknown Kubernetes version", effect=caveat)
            has_changed = watched.refresh(now) or policy != before
            ask = partial(_ask, watched, policy) if watched.is_current and knows_version else None
            for each in passes:
                if has_changed:
                    each.changed(now)
                each.step(now, ask, passes)
            time.sleep(_STEP_SECONDS)
    finally:
        for each in passes:
            each.stop()


def _ask(watched: WatchedCluster, policy: Policy, question: Question) -> Troubles:
    return question.answer(watched.as_snapshot(), policy)
