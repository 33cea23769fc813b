"""Run the rules on an object, and apply the policy: modes, exemptions, and "only what this request adds"."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from webhook.model.findings import ERROR, OFF, WARNING, Problem, RuleFinding, milder
from webhook.model.kinds import VOLUME, Kind, group_kind, is_stored
from webhook.model.owners import controller_of
from webhook.model.paths import Obj, compact, dig
from webhook.model.selectors import Labels
from webhook.model.sites import Site, find_sites, is_validated
from webhook.model.versions import Features, Version, features_of, features_once_accepted
from webhook.policy import Policy
from webhook.policy.exemptions import Actor
from webhook.rules.catalog import RULES, SYNTAX_RULES, rules_at, site_rules
from webhook.rules.checks.volume import STALE_LABELS, TOPOLOGY_CONFLICT
from webhook.rules.rule import AT_ADMISSION, IN_CHECK, ObjectInCluster, Rule

if TYPE_CHECKING:
    from webhook.scheduling.simulate.scenarios.change import Change

# Kubernetes' own controllers, and the kind that each one creates.
CONTROLLERS = {
    f"system:serviceaccount:kube-system:{account}": (child,)
    for account, child in {
        "replicaset-controller": "Pod",
        "replication-controller": "Pod",
        "statefulset-controller": "Pod",
        "daemon-set-controller": "Pod",
        "job-controller": "Pod",
        "deployment-controller": "ReplicaSet",
        "cronjob-controller": "Job",
    }.items()
} | {"system:kube-controller-manager": ("Pod", "ReplicaSet", "Job")}


class Context(NamedTuple):
    """What is known beyond the object itself."""

    namespace: str = ""
    actor: Actor = Actor()
    stored: bool = False  # the object has been through the API server
    old: Obj | None = None  # on UPDATE
    stage: str = IN_CHECK
    namespace_labels: Labels | None = None  # None where the Namespace is not known


def at_version(policy: Policy, version: Version | None) -> Policy:
    """The policy with this Kubernetes version, unless it names one."""
    if version is None or policy.scheduling.kubernetes_version is not None:
        return policy
    return policy._replace(scheduling=policy.scheduling._replace(kubernetes_version=version))


def evaluate(
    obj: Obj, kind: Kind, policy: Policy, context: Context, *, most_warnings: int | None = None
) -> list[RuleFinding]:
    """All findings of the rules that are not off, exempt and audited ones included.

    With `most_warnings`, a rule whose mode cannot deny stops at that many in one site.
    """
    version, accepted = policy.scheduling.kubernetes_version, context.stage == AT_ADMISSION and kind.builtin
    features = features_once_accepted(version) if accepted else features_of(version)
    found = problems(
        obj, kind, policy, context.stage, stored=context.stored, features=features, most_warnings=most_warnings
    )
    # An API server gives a new object its uid just before it validates it. A review written by hand has none.
    if accepted and is_stored(obj) and is_validated(kind, features):
        found = _once_validated(found)
    findings = judge(found, policy, context)
    if not findings or not any(finding.severity == ERROR for finding in findings):
        return findings
    if context.old is not None:
        old = problems(context.old, kind, policy, context.stage, stored=True, features=features, most_warnings=0)
        findings = _only_new(findings, old)
        return list(map(_after_move, findings)) if kind is VOLUME and _has_moved(obj, context.old) else findings
    if _by_controller(obj, kind, policy, context.actor):
        return [_waive(finding, "controller") for finding in findings]
    return findings


def can_deny(obj: Obj, kind: Kind, policy: Policy, context: Context) -> bool:
    """Whether `evaluate` could deny this request, whatever placement the object holds."""
    if context.old is None and _by_controller(obj, kind, policy, context.actor):
        return False
    return any(severity_of(rule.name, policy, context) == ERROR for rule in rules_at(context.stage) if rule.on_site)


def problems(
    obj: Obj,
    kind: Kind,
    policy: Policy,
    stage: str = IN_CHECK,
    *,
    stored: bool = False,
    features: Features | None = None,
    most_warnings: int | None = None,
) -> Iterator[tuple[str, Problem]]:
    """Each problem with its rule's name, before modes and exemptions. `features` replace those of the policy."""
    modes, features = policy.rule_modes, features or features_of(policy.scheduling.kubernetes_version)
    for site in find_sites(obj, kind, stored=stored, features=features):
        for rule in site_rules(stage, frozenset(site.parts)):
            if not (run := rule.on_site) or modes.get(rule.name, rule.default) == OFF:
                continue
            found = run(site, policy)
            if most_warnings is not None and rule.mode_in(policy) != ERROR:
                found = islice(found, most_warnings)
            for problem in found:
                if not (kind.placeholder and re.search(kind.placeholder, compact(problem.value))):
                    yield rule.name, problem


def manifest_problems(obj: Obj, kind: Kind, sites: list[Site], stage: str) -> list[tuple[str, Problem]]:
    """Returns the problems that only a file shows, each with its rule's name."""
    return [
        (rule.name, problem)
        for rule in rules_at(stage)
        if rule.on_manifest
        for problem in rule.on_manifest(obj, kind, sites)
    ]


def rules_on(policy: Policy, stage: str) -> list[Rule]:
    """Returns the rules that run at a stage, and that the policy has not switched off."""
    return [rule for rule in rules_at(stage) if rule.mode_in(policy) != OFF]


@cache
def types_held_against_cluster(stage: str) -> frozenset[tuple[str, str]]:
    return frozenset(type_ for rule in rules_at(stage) if rule.in_cluster for type_ in rule.types)


def problems_in_cluster(subject: ObjectInCluster, stage: str) -> Iterator[tuple[str, Problem]]:
    """Yields the problems of one object against a cluster, each with its rule's name."""
    for rule in rules_on(subject.policy, stage):
        if rule.in_cluster and group_kind(subject.obj) in rule.types:
            yield from ((rule.name, problem) for problem in rule.in_cluster(subject))


def problems_of_change(change: "Change", policy: Policy, stage: str) -> Iterator[tuple[str, Problem]]:
    """Yields what a change to one object does to the workloads that run, each with its rule's name."""
    for rule in rules_on(policy, stage):
        if rule.on_change and any(kind == change.kind for _, kind in rule.types):
            yield from ((rule.name, problem) for problem in rule.on_change(change))


def has_errors(policy: Policy) -> bool:
    """Says whether the policy leaves any rule that denies."""
    return any(rule.mode_in(policy) == ERROR for rule in RULES.values())


def judge(found: Iterable[tuple[str, Problem]], policy: Policy, context: Context) -> list[RuleFinding]:
    """Give each problem its severity. Rules that run outside `evaluate` come through here too."""
    findings = []
    severities: dict[str, str] = {}
    for rule, problem in found:
        if rule not in severities:
            severities[rule] = severity_of(rule, policy, context)
        if severities[rule] != OFF:
            finding = RuleFinding.of(rule, severities[rule], RULES[rule].remedy, problem)
            if finding.severity == ERROR and policy.help_url:
                finding = finding._replace(remedy=policy.with_help(finding.remedy))
            findings.append(finding)
    return findings


def severity_of(rule: str, policy: Policy, context: Context) -> str:
    """The rule's mode, lowered by each exemption that covers this request."""
    severity = RULES[rule].mode_in(policy)
    for exemption in policy.exemptions:
        if exemption.covers(rule, context.namespace, context.actor, context.namespace_labels):
            severity = milder(severity, exemption.mode)
    return severity


def depends_on_labels(rule: str, policy: Policy, context: Context) -> bool:
    """Says whether the labels of the request's Namespace could lower the rule's mode."""
    severity = severity_of(rule, policy, context)
    return any(
        exemption.reads_labels
        and exemption.covers_but_for_labels(rule, context.namespace, context.actor)
        and milder(severity, exemption.mode) != severity
        for exemption in policy.exemptions
    )


def _once_validated(found: Iterable[tuple[str, Problem]]) -> Iterator[tuple[str, Problem]]:
    """The syntax is right for that API server, which may be newer than berth, or have a feature gate on."""
    for rule, problem in found:
        yield rule, problem._replace(mild=True) if rule in SYNTAX_RULES and not problem.mistyped else problem


def _has_moved(volume: Obj, old: Obj) -> bool:
    before = dig(old, "spec", "nodeAffinity")
    return before is not None and before != dig(volume, "spec", "nodeAffinity")


def _after_move(finding: RuleFinding) -> RuleFinding:
    """A denial would keep the volume's affinity at the place that its disk has left."""
    if (finding.rule, finding.path, finding.severity) != (TOPOLOGY_CONFLICT.name, ("spec", "nodeAffinity"), ERROR):
        return finding
    return finding._replace(severity=WARNING, remedy=STALE_LABELS)


def _only_new(findings: list[RuleFinding], old: Iterable[tuple[str, Problem]]) -> list[RuleFinding]:
    """Each old problem excuses one finding with the same rule and value, wherever it now stands."""
    excuses = Counter(_identity(rule, problem) for rule, problem in old if not problem.mild)
    judged = []
    for finding in findings:
        identity = _identity(finding.rule, finding)
        excused = finding.severity == ERROR and excuses[identity] > 0
        excuses[identity] -= excused
        judged.append(_waive(finding, "existing") if excused else finding)
    return judged


def _identity(rule: str, found: Problem | RuleFinding) -> tuple[str, str]:
    return rule, json.dumps(found.value, sort_keys=True, default=str)


def _waive(finding: RuleFinding, why: str) -> RuleFinding:
    return finding._replace(severity=WARNING, waiver=why) if finding.severity == ERROR else finding


def _by_controller(obj: Obj, kind: Kind, policy: Policy, actor: Actor) -> bool:
    """The parent was judged where a person could see it, or is older than berth: its children must go on."""
    if policy.strict_controllers or not kind.builtin or kind.kind not in CONTROLLERS.get(actor.username, ()):
        return False
    owner = controller_of(obj.get("metadata"))
    return owner is None or any(owner.kind == name for _, name in policy.manifests.kinds)
