"""One worker's answers to admission requests, and the state that they rest on."""

import re
import time
import zlib
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from webhook import engine, log
from webhook.errors import BerthError
from webhook.model.revisions import REVISION
from webhook.model.versions import Version, features_of
from webhook.policy import Policy
from webhook.server import bulk, metrics, namespaces, record, review, revisions, validation
from webhook.server.mutation import Mutation
from webhook.server.policy_watch import PolicyWatch
from webhook.server.settings import Settings
from webhook.server.verdict import ALLOW, Verdict, encode, unchecked
from webhook.server.version_watch import VersionWatch

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch
    from webhook.server.forecasts.reviews import AdmissionForecasts

_DEFAULT_TIMEOUT, _MAX_TIMEOUT = 10.0, 30.0  # the API server's own
_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0}
_NO_FORECASTS = "no forecasts of whether workloads will run, changes will harm them or drains will end"


class Service:
    def __init__(self, settings: Settings, *, must_connect: bool = True) -> None:
        """Raises BerthError for bad settings. Touches no network.

        Without `must_connect`, a bad kubeconfig or cloud config is tried again at each tick, while the rules run.
        """
        self.settings = settings
        self._policy_watch = PolicyWatch(settings.policy, settings.last_good) if settings.policy else None
        self._written = self._policy_watch.first if self._policy_watch else Policy()
        self.policy = self._written  # with the API server's version, where it names none
        self._version_watch: VersionWatch | None = None
        self._version_adopted: tuple[bool, Version | None] = False, None
        self.state: ClusterWatch | None = None
        self._mutation: Mutation | None = None
        self._forecasts: AdmissionForecasts | None = None
        self._ready = False
        self._said: set[str] = set()
        self._why_unconnected = ""
        if must_connect:
            self._connect()
        else:
            self._try_to_connect()

    def start(self) -> None:
        self._adopt(self._written)

    def ready(self) -> bool:
        # Once ready, always: an API server outage must not also take every replica out of service.
        self._ready = self._ready or (self._mutation is not None and self._mutation.ready(self.policy))
        return self._ready

    def tick(self) -> None:
        """Called twice a second."""
        if self._mutation is None:
            self._try_to_connect()
            self._adopt(self._written)
        else:
            self._mutation.tick()
        if self._server_version() != self._version_adopted:
            self._adopt(self._written)
        if self._policy_watch and (policy := self._policy_watch.changed()):
            self._adopt(policy)
            log.event("info", "policy reloaded", file=self.settings.policy)
        if watched := self._forecasts and self._forecasts.watched:
            watched.tick()
            if forbidden := watched.forbidden():
                lack = f"{_NO_FORECASTS}, since they need" if watched.lacks_rights() else "forecasts leave out"
                self._say_once(f"{lack} kinds that berth is forbidden to list", kinds=forbidden)
        for kind, age in (self.state.ages() if self.state else {}).items():
            metrics.STATE_AGE.labels(kind).set(age)

    def answer(self, route: str, body: review.Body, query: str, *, cut_short: bool = False) -> tuple[int, bytes]:
        """The HTTP status and the JSON body. `cut_short` says that this is only the start of too long a body."""
        if len(body) < bulk.LARGE_BODY:
            return self._answer(route, body, query, cut_short)
        with bulk.collector_paused():
            return self._answer(route, body, query, cut_short)

    def _answer(self, route: str, body: review.Body, query: str, cut_short: bool) -> tuple[int, bytes]:
        started, policy = time.monotonic(), self.policy
        try:
            if cut_short:
                raise review.too_long(body)
            request = review.parse(body, started + _timeout(query), whole=route != "validate")
            verdict = self._decide(route, request, policy)
            status, reply = 200, encode(verdict, request.uid, request.version, policy)
            outcome = record.decision(route, request, verdict)
        except review.BadReview as error:
            outcome, (status, reply) = "bad-request", _answer_to_bad(error, policy)
            log.event("warning", "bad request", route=route, error=str(error))
        except _Unconnected:
            outcome, (status, reply) = "error", problem(503, "berth cannot patch just now; see its log")
        except Exception as error:
            # Our own fault is no reason to deny: a 500 leaves the choice to the failurePolicy.
            outcome, (status, reply) = "error", problem(500, "internal error; see berth's log")
            log.fault("internal error", error, route=route)
        record.count(route, outcome, time.monotonic() - started)
        return status, reply

    def _decide(self, route: str, request: review.Request, policy: Policy) -> Verdict:
        if route == "validate" and request.deleted:
            return validation.only_forecast(request, policy, self._forecasts_under(policy))
        if not request.writes_object or (route == "admit" and request.group_kind != ("", "PersistentVolume")):
            return ALLOW
        try:
            if route == "validate":
                return namespaces.judge_with_labels(
                    lambda: self._validate(request, policy), request, policy, self.state
                )
            if self._mutation is None:
                raise _Unconnected
            kind = policy.manifests.kinds.get(request.group_kind)
            if kind and bulk.size_of(request.object, kind).too_large:
                return validation.too_large(request, kind, policy)
            return self._mutation.mutate(request, policy)
        except RecursionError:
            return unchecked("the object is nested too deeply to check", deny=engine.has_errors(policy))

    def _validate(self, request: review.Request, policy: Policy) -> Verdict:
        if request.group_kind == (REVISION.group, REVISION.kind):
            return revisions.validate(request, policy)
        kind = policy.manifests.kinds.get(request.group_kind)
        if kind is None:
            return validation.only_forecast(request, policy, self._forecasts_under(policy))
        return validation.validate(request, kind, policy, self._forecasts_under(policy))

    def _forecasts_under(self, policy: Policy) -> "AdmissionForecasts | None":
        return self._forecasts if policy.scheduling.warn_at_admission else None

    def _connect(self) -> None:
        if self.settings.has_cluster and self.state is None:
            from webhook.kube import client, watch  # only where it is used, for the worker's memory

            self.state = watch.ClusterWatch(client.Api(self.settings.kubeconfig, in_cluster=self.settings.in_cluster))
        self._mutation = Mutation(self.settings, self.state)

    def _try_to_connect(self) -> None:
        try:
            self._connect()
        except BerthError as error:
            if str(error) != self._why_unconnected:
                self._why_unconnected = str(error)
                metrics.RELOAD_ERRORS.labels("credentials").inc()
                log.event("error", "credentials not loaded; nothing is patched until they are", error=str(error))

    def _server_version(self) -> tuple[bool, Version | None]:
        """Whether the API server has answered, and what."""
        watch = self._version_watch
        return (watch.settled, watch.version) if watch else (False, None)

    def _adopt(self, written: Policy) -> None:
        if self.state is not None and self._version_watch is None:
            self._version_watch = VersionWatch(self.state.api)
        settled, version = self._version_adopted = self._server_version()
        policy = engine.at_version(written, version)
        self._written, self.policy = written, policy
        if self._mutation is None:
            return
        if caveat := features_of(policy.scheduling.kubernetes_version).caveat:
            log.event("warning", "unknown Kubernetes version", effect=caveat)
        self._mutation.prepare(policy)
        if policy.reads_namespace_labels:
            if self.state is None:
                log.event("warning", "an exemption's namespaceSelector needs --kubeconfig or --in-cluster")
            else:
                self.state.follow("Namespace")
        if self.state is None:
            if policy.volumes.spread_classes:
                log.event("warning", "zoneSpread needs --kubeconfig or --in-cluster")
            if policy.scheduling.warn_at_admission:
                self._say_once(f"{_NO_FORECASTS}, since there is no cluster; give --kubeconfig or --in-cluster")
        elif policy.scheduling.warn_at_admission:
            from webhook.server.forecasts.reviews import AdmissionForecasts

            self._forecasts = self._forecasts or AdmissionForecasts(self.state)
            if settled or policy.scheduling.kubernetes_version:
                self._forecasts.watched.prepare(policy.scheduling.kubernetes_version)

    def _say_once(self, message: str, **fields: object) -> None:
        """Logs a warning, unless this worker or another has."""
        if message in self._said:
            return
        self._said.add(message)
        try:
            if self.settings.last_good:
                (self.settings.last_good / f"said-{zlib.crc32(message.encode())}").touch(exist_ok=False)
        except FileExistsError:
            return
        except OSError:  # saying it twice is better than not at all
            pass
        log.event("warning", message, **fields)


class _Unconnected(Exception):
    """A patch made without the cluster or the cloud could be wrong for good."""


def _answer_to_bad(error: review.BadReview, policy: Policy) -> tuple[int, bytes]:
    if not error.uid:
        return problem(error.status, str(error))
    return 200, encode(unchecked(str(error), deny=engine.has_errors(policy)), error.uid, error.version, policy)


def problem(status: int, message: str) -> tuple[int, bytes]:
    return status, msgspec.json.encode({"error": message})


@lru_cache(maxsize=64)
def _timeout(query: str) -> float:
    found = re.search(r"(?:^|&)timeout=(\d{1,9}(?:\.\d{1,9})?)(ms|s|m)(?:&|$)", query)
    return min(float(found[1]) * _UNITS[found[2]], _MAX_TIMEOUT) if found else _DEFAULT_TIMEOUT
