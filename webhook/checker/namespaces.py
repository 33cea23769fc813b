"""Applies the exemptions that have a `namespaceSelector`. This comes last, since a Namespace may be in any file."""

from typing import TYPE_CHECKING

from webhook import engine
from webhook.checker.results import Result
from webhook.model.findings import ERROR, SEVERITIES, milder
from webhook.model.paths import dig, mapping, text
from webhook.model.selectors import Labels
from webhook.policy import Policy
from webhook.render import variables
from webhook.render.entries import Manifest

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster

TYPE = ("", "Namespace")
_UNKNOWN = "An exemption's namespaceSelector may cover this, but the Namespace is not in the input or the cluster."

_Render = tuple[str, str]  # the file that asks for it, and its `via`; both are empty for a plain file


class WrittenNamespaces:
    """The labels of each Namespace in the input. Overlays may each have their own version of one."""

    def __init__(self) -> None:
        self._versions: dict[str, list[tuple[_Render, Labels]]] = {}

    def add(self, manifest: Manifest) -> None:
        name, labels = text(dig(manifest.obj, "metadata", "name")), mapping(dig(manifest.obj, "metadata", "labels"))
        if not manifest.is_patch and not (manifest.unknown and variables.is_in(labels)):
            render = manifest.render.file if manifest.render else "", manifest.via
            self._versions.setdefault(name, []).append((render, labels))

    def absorb(self, other: "WrittenNamespaces") -> None:
        for name, versions in other._versions.items():
            self._versions.setdefault(name, []).extend(versions)

    def exempted(self, result: Result, policy: Policy, cluster: "Cluster | None") -> Result:
        """Returns the result with the severity that its Namespace's labels leave it."""
        finding = result.finding
        context = engine.Context(finding.namespace)
        if not engine.depends_on_labels(finding.rule, policy, context):
            return result
        severities = {
            engine.severity_of(finding.rule, policy, context._replace(namespace_labels=labels))
            for labels in self._possible_labels(result, cluster)
        }
        if severities:
            severity = milder(finding.severity, max(severities, key=SEVERITIES.index))
            remedy = finding.remedy if severity == ERROR else finding.remedy.removesuffix(policy.with_help(""))
            changed = finding._replace(severity=severity, remedy=remedy)
        else:
            changed = finding._replace(remedy=f"{_UNKNOWN} {finding.remedy}")
        return result._replace(finding=changed.with_via(finding.via))

    def _possible_labels(self, result: Result, cluster: "Cluster | None") -> list[Labels]:
        """A version from the result's own render comes before all others. It adds to the labels that are stored."""
        name, own_render = result.finding.namespace, (result.asked_by, result.finding.via)
        versions = self._versions.get(name, [])
        written = [labels for render, labels in versions if render == own_render] or [labels for _, labels in versions]
        stored = cluster.get("Namespace", name) if cluster else None
        if stored is None:
            return written
        return [{**mapping(dig(stored, "metadata", "labels")), **labels} for labels in written or [{}]]
