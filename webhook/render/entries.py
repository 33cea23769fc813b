"""The things that reading and rendering the input yields."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from webhook.manifests.reader import Document, Skipped, Unreadable
from webhook.manifests.source import Duplicate
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, Path, printable
from webhook.model.resources import RESOURCES
from webhook.policy import Policy
from webhook.render.located import LocatedValue, Locator, Position, in_document

if TYPE_CHECKING:
    from webhook.model.snapshot_age import SnapshotAge

FROM_TEMPLATE = "template "  # how `via` starts for what someone else has rendered


class Render(NamedTuple):
    """One run of helm or kustomize, or one folder that Argo CD applies. Two renders may be alternatives."""

    via: str  # what was rendered, for people: `chart charts/api with values-prod.yaml`
    file: str  # what asks for it: the release, the values file, the kustomization
    folder: str  # of the chart or the overlay
    number: int = 0  # tells apart two that read alike


class Overwritten(NamedTuple):
    """A label in a selector to which Kustomize has given another value."""

    path: Path
    before: LocatedValue
    label: LocatedValue  # in the kustomization


class Manifest:
    """One object as it would be applied.

    `file` is where the object is defined: its own file, the base of an overlay, or a chart's template. A field may
    well be written elsewhere, in a patch or a values file, and `locate` finds it. For a chart that takes another run of
    helm, so ask only for what will be shown.
    """

    render: Render | None = None  # None in a plain file
    via: str = ""
    cluster: str = ""  # the one of the policy's `clusters` that it is bound for
    unknown: Sequence[Path] = ()  # the fields that hold a ${VARIABLE} with no known value
    is_patch: bool = False  # a patch that could not be applied, and so is checked on its own
    overwritten: Sequence[Overwritten] = ()
    _document: Document | None = None

    def __init__(self, obj: Obj, locator: Locator, file: str | None = None) -> None:
        self.obj, self.locator, self._file = obj, locator, file

    @classmethod
    def of(cls, document: Document) -> "Manifest":
        manifest = cls(document.obj, partial(in_document, document), document.file)
        manifest._document = document
        if template := document.template:
            manifest.via = FROM_TEMPLATE + template
        return manifest

    @cached_property
    def duplicates(self) -> Sequence[Duplicate]:
        """Holds the keys that are repeated. In JSON it takes a second reading to find them."""
        return self._document.duplicates() if self._document else ()

    @property
    def file(self) -> str:
        if self._file is None:
            self._file = self.locate().file
        return self._file

    @property
    def title(self) -> str:
        return f"{self.located.text('kind')}/{self.located.text('metadata', 'name')}"

    @property
    def located(self) -> LocatedValue:
        return LocatedValue(self.obj, self.locator)

    def locate(self, path: Path = (), *, key: bool = False) -> Position:
        """Returns the file and line to edit. For a field that is missing, they are those of its nearest ancestor.

        `key` asks where the field's name is written, since a template may write that and a values file the value.
        """
        return self.locator(path, key)

    def relocate(self, locator: Locator, is_moved: Callable[[str], object]) -> None:
        """Has its fields found by another locator, which moves those of some files elsewhere."""
        self.locator = locator
        if self._file and is_moved(self._file):
            self._file = None

    def line(self, path: Path = ()) -> int:
        """Returns the field's line if it is written in `file`, and otherwise 0."""
        position = self.locate(path)
        return position.line if position.file == self.file else 0


class Values(NamedTuple):
    """Values for a chart, or a JSON patch: no schema is known, so placement is found by its shape."""

    located: LocatedValue
    kind: str
    name: str
    namespace: str = ""
    render: Render | None = None
    # Of a chart that could be rendered, in whole or in part:
    rendered: Sequence[Obj] = ()
    mentions: Callable[[str], bool] | None = None  # whether its templates or its output have a word
    complete: bool = False  # no subchart is missing, so what `mentions` denies is not read
    cluster: str = ""


Cause = tuple[str, str]  # why something is unchecked, as the summary counts it: in the singular and the plural

REMOTE_CHART = "chart from elsewhere", "charts from elsewhere"
REMOTE_SOURCE = "base or source from elsewhere", "bases or sources from elsewhere"
REMOTE_VALUES = "set of values from elsewhere", "sets of values from elsewhere"
FAILED = "chart or overlay that will not render", "charts or overlays that will not render"
NOT_RENDERED = "chart or overlay not rendered", "charts or overlays not rendered"
NOT_RUN = "plugin or generator not run", "plugins or generators not run"
VARIABLE = "variable with no known value", "variables with no known value"
FRAGMENT = "fragment of a workload", "fragments of workloads"
NO_OBJECT = "file with a document that is no object", "files with a document that is no object"
NOT_EXPLAINED = "custom resource that is not explained", "custom resources that are not explained"
NOT_PLACED = "workload that may not run", "workloads that may not run"
BROKEN = "broken file that is no manifest", "broken files that are no manifests"
TEMPLATE = "template outside a chart", "templates outside a chart"
STRAY_VALUES = "file of values for no known chart", "files of values for no known chart"
EMBEDDED = "ConfigMap that holds placement", "ConfigMaps that hold placement"
OTHER_LANGUAGE = "file in another language", "files in another language"
REFUSED = "path that may not be read", "paths that may not be read"
OLD_SNAPSHOT = "snapshot that is too old", "snapshots that are too old"
NOT_BOUND = "pattern that gives its cluster nothing", "patterns that give their clusters nothing"
TOO_LARGE = "render that is over a limit", "renders that are over a limit"


class Unchecked(NamedTuple):
    """Something that could not be judged, through no fault in a manifest."""

    file: str
    line: int  # 0 where it is the whole file
    reason: str
    group: Cause
    cluster: str = ""  # the one of the policy's `clusters` that it is bound for

    @classmethod
    def at(cls, source: LocatedValue, reason: str, group: Cause) -> "Unchecked":
        position = source.locate()
        return cls(position.file, position.line, reason, group)

    @classmethod
    def refused(cls, file: str, refusal: str) -> "Unchecked":
        return cls(file, 0, f"not read: {refusal}", REFUSED)

    @classmethod
    def if_too_old(cls, age: "SnapshotAge | None") -> list["Unchecked"]:
        return [cls(age.source, 0, age.why_unchecked, OLD_SNAPSHOT)] if age and age.is_too_old else []

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.reason}" if self.line else f"{self.file}: {self.reason}")


InputEntry = Manifest | Values | Unchecked | Unreadable | Skipped


def bears_on_placement(manifest: Manifest, policy: Policy) -> bool:
    """Says whether it holds placement, or is a quota, a class or the like."""
    row = RESOURCES.get(manifest.obj["kind"])
    return not manifest.is_patch and (group_kind(manifest.obj) in policy.manifests.kinds or bool(row and row.applied))


def bound_for(cluster: str, entry: InputEntry) -> InputEntry:
    """Returns the entry with the cluster's name. A Manifest is copied, since another cluster may get it too."""
    if cluster and isinstance(entry, Manifest):
        entry = copy(entry)
        entry.cluster = cluster
    return entry._replace(cluster=cluster) if cluster and isinstance(entry, Values | Unchecked) else entry
