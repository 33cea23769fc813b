"""AdmissionReview in: bytes to a request, decoding no more than the rules read."""

import re
from typing import Any, Generic, TypedDict, TypeVar

import msgspec

from webhook.model.fields import RULE_FIELDS
from webhook.model.kinds import BUILTIN, VOLUME, group_kind
from webhook.model.paths import Obj, dig, show, text
from webhook.model.selectors import Labels
from webhook.policy.exemptions import Actor

VERSIONS = ("admission.k8s.io/v1", "admission.k8s.io/v1beta1")
_OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")

# The API server takes objects of up to 3 MiB, sends each `<` in them as six bytes, and sends two for an UPDATE.
MAX_BODY = 40 << 20
TOO_LONG = f"the body is larger than {MAX_BODY >> 20} MiB"

Body = bytes | bytearray
T = TypeVar("T")


class BadReview(Exception):
    """With a uid, the review can still be denied, which a failurePolicy of Ignore cannot turn into a pass."""

    def __init__(self, message: str, uid: str = "", version: str = VERSIONS[0], status: int = 400) -> None:
        super().__init__(message)
        self.uid, self.version, self.status = uid, version, status


class _GroupKind(msgspec.Struct, gc=False):
    kind: str
    group: str = ""


class _User(msgspec.Struct, gc=False):
    username: str = ""
    groups: tuple[str, ...] | None = None


class _Request(msgspec.Struct, Generic[T], rename="camel", gc=False):
    uid: str
    operation: str
    kind: _GroupKind | None = None
    sub_resource: str | None = None
    name: str | None = None
    namespace: str | None = None
    user_info: _User | None = None
    dry_run: bool | None = None
    object: T | None = None
    old_object: T | None = None


class _Review(msgspec.Struct, Generic[T], rename="camel", gc=False):
    api_version: str
    kind: str
    request: _Request[T]


# All that the rules read of a built-in workload. Containers and managedFields, the bulk of it, are skipped.
_Annotations = TypedDict(
    "_Annotations", {"scheduler.alpha.kubernetes.io/affinity": Any, "kubernetes.io/config.mirror": Any}, total=False
)


class _Metadata(TypedDict, total=False):
    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    labels: Any
    ownerReferences: Any
    annotations: _Annotations | None


_Placement = TypedDict("_Placement", {field.name: Any for field in RULE_FIELDS}, total=False)  # type: ignore[misc]


class _Spec(_Placement, total=False):
    template: "_Workload | None"
    jobTemplate: "_Workload | None"


class _Workload(TypedDict, total=False):
    metadata: _Metadata | None
    spec: _Spec | None
    template: "_Workload | None"


_PLACEMENT = msgspec.json.Decoder(_Review[_Workload])
_WHOLE = msgspec.json.Decoder(_Review[Obj])
_WORKLOADS = frozenset(key for key, kind in BUILTIN.items() if kind is not VOLUME)
_UID = re.compile(rb'"request"\s*:\s*\{\s*"uid"\s*:\s*"([\w-]{1,128})"')


class Request:
    """One admission request. `object` is {} only for DELETE and CONNECT; `old` is set only on UPDATE.

    It is given its `body` where only the placement fields have been decoded.
    """

    def __init__(self, review: _Review[Any], deadline: float, length: int = 0, body: Body = b"") -> None:
        request = review.request
        user = request.user_info or _User()
        self.version = review.api_version
        self.uid = request.uid
        self.operation = request.operation
        self.sub_resource = request.sub_resource or ""
        self.dry_run = bool(request.dry_run)
        self.actor = Actor(user.username, user.groups or ())
        self.object: Obj = request.object or {}
        self.old: Obj | None = request.old_object if request.operation == "UPDATE" else None
        self.deleted: Obj | None = request.old_object if request.operation == "DELETE" else None
        self.group_kind = (request.kind.group, request.kind.kind) if request.kind else group_kind(self.object)
        metadata = (self.deleted or self.object).get("metadata")
        self.namespace = request.namespace or text(dig(metadata, "namespace"))
        self.namespace_labels: Labels | None = None  # set by `namespaces.judge_with_labels`, where they are known
        self.name = request.name or text(dig(metadata, "name")) or text(dig(metadata, "generateName"))
        self.deadline = deadline  # on the monotonic clock, when the API server stops waiting
        self.length = length  # at least that of the JSON of `object` and `old`
        self._body = body

    def whole(self) -> "Request":
        return Request(_WHOLE.decode(self._body), self.deadline) if self._body else self

    @property
    def writes_object(self) -> bool:
        return self.operation in ("CREATE", "UPDATE") and not self.sub_resource


def parse(body: Body, deadline: float, *, whole: bool) -> Request:
    """Unless `whole` is set, a built-in workload comes back with its placement fields only."""
    try:
        review: _Review[Any] | None = None if whole else _placement_only(body)
        if review is None:
            review, length, body = _WHOLE.decode(body), len(body), b""
        else:
            length = len(msgspec.json.encode((review.request.object, review.request.old_object)))
    except RecursionError:
        raise _undecoded("the review is nested too deeply to check", body) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadReview(f"the body is not a valid AdmissionReview: {str(error)[:300]}") from None
    request = Request(review, deadline, length, body)
    if fault := _fault(review, request):
        raise BadReview(fault)
    return request


def too_long(start: Body) -> BadReview:
    return _undecoded(TOO_LONG, start, 413)


def _undecoded(message: str, body: Body, status: int = 400) -> BadReview:
    """The API server writes the version and the uid first."""
    found = _UID.search(body)
    version = VERSIONS[1] if VERSIONS[1].encode() in body[:200] else VERSIONS[0]
    return BadReview(message, found[1].decode() if found else "", version, status)


def _placement_only(body: Body) -> _Review[_Workload] | None:
    try:
        review = _PLACEMENT.decode(body)
    except msgspec.ValidationError:
        return None  # the whole object lets a rule name the field
    kind = review.request.kind
    return review if kind and (kind.group, kind.kind) in _WORKLOADS else None


def _fault(review: _Review[Any], request: Request) -> str:
    if review.kind != "AdmissionReview" or review.api_version not in VERSIONS:
        found = f"{show(review.kind)} of {show(review.api_version)}"
        return f"expected an AdmissionReview of {' or '.join(VERSIONS)}, not {found}"
    if not request.uid:
        return "request.uid is empty"
    if request.operation not in _OPERATIONS:
        return f"request.operation {show(request.operation)} is not one of {', '.join(_OPERATIONS)}"
    if request.writes_object and review.request.object is None:
        return f"request.object is null, and {request.operation} needs one"
    if request.writes_object and request.operation == "UPDATE" and request.old is None:
        return "request.oldObject is null, and UPDATE needs one"
    if not request.group_kind[1]:
        return "request.kind is missing"
    return ""
