"""Merges the files of one or more sources into a Cluster."""

import os
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from webhook.errors import BerthError
from webhook.manifests.dumps.bundles import Bundle
from webhook.manifests.dumps.contents import Contents, identity_of
from webhook.manifests.dumps.members import DATA_SUFFIXES, Member, Unpacker
from webhook.manifests.dumps.relevance import SNAPSHOT_TYPES, GroupKind, is_needed, kind_by_path
from webhook.manifests.dumps.text import newest_timestamp, objects_only
from webhook.manifests.files import STDIN
from webhook.manifests.source import ParseError
from webhook.model.cluster import Cluster, Key
from webhook.model.paths import Obj, count, dig, listed, mapping, printable, sequence, show, text
from webhook.model.resources import RESOURCES, SNAPSHOT_FORMAT, SNAPSHOT_KINDS

if TYPE_CHECKING:
    from webhook.manifests.reader import FileEntry

_INSPECTED_BYTES = 1 << 24  # So much of a damaged file is read to tell what it holds.


class Dump:
    """Reads the cluster that some files, folders and archives hold together. `-` is standard input.

    It raises BerthError for a damaged file that berth needs: one with a kind that snapshots keep, or with one of
    `also_needed`. Any other damaged file is named in `skipped`.
    """

    def __init__(
        self,
        paths: Sequence[str],
        also_needed: Collection[GroupKind] = (),
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.cluster = Cluster()
        self.skipped: list[str] = []
        self._needed, self._progress = SNAPSHOT_TYPES.union(also_needed), progress
        self._pipes: dict[str, BinaryIO] = {}
        # Each source's files are keyed by their place among its members.
        self._files: dict[str, dict[int, Contents]] = {}
        self._objects: dict[GroupKind, dict[Key, Obj]] = {}
        self._holders: dict[GroupKind, dict[Key, Contents]] = {}  # the file that each object comes from
        self._listed: set[str] = set()  # kinds that some source says it has listed across the cluster
        self._present: set[str] = set()  # kinds that some file has, and does not say that it has only in part
        self._stated_times: list[str] = []
        for path in dict.fromkeys(paths):
            self._read_source(path)
        self._finish(paths)

    def entries(self) -> "Iterator[FileEntry]":
        """Reads it all again, for lines, whole objects and custom resources. An object stored twice comes once."""
        from webhook.manifests.reader import Document, Unreadable

        for path, files in self._files.items():
            for index, member in enumerate(self._members(path)):
                if (file := files.get(index)) is None or file.is_bulky:
                    continue
                superseded = Counter(file.superseded)
                try:
                    for entry in file.entries(objects_only(member.stream)):
                        if superseded and isinstance(entry, Document) and superseded[identity_of(entry.obj)]:
                            superseded[identity_of(entry.obj)] -= 1
                        else:
                            yield entry
                except ParseError as error:  # this parser has limits that the faster one has not
                    yield Unreadable(file.name, error.line, error.message)

    def _members(self, path: str) -> Iterator[Member]:
        try:
            if path != STDIN and os.path.isdir(path):
                yield from Unpacker(path).folder()
            elif path != STDIN and os.path.isfile(path):
                with open(path, "rb") as stream:
                    yield from Unpacker(path).file(stream)
            else:
                yield from Unpacker("<stdin>" if path == STDIN else path).file(self._copy_of_pipe(path))
        except OSError as error:
            raise BerthError(printable(f"cannot read snapshot {error.filename or path}: {error.strerror}")) from None

    def _copy_of_pipe(self, path: str) -> BinaryIO:
        """Returns a copy of a pipe, which can be read only once.

        The copy is a file that has no name, and an archive stays packed in it.
        """
        if path not in self._pipes:
            with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as pipe:
                copy = self._pipes[path] = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, copy.close)
                shutil.copyfileobj(pipe, copy)
        return self._pipes[path]

    def _read_source(self, path: str) -> None:
        bundle, faults, files = Bundle(), list[tuple[str, str, bool]](), dict[int, Contents]()
        for index, member in enumerate(self._members(path)):
            self._progress(f"reading {member.name}")
            bundle.notice(member.path or os.path.basename(path), member.stream)
            if member.path and not member.path.lower().endswith(DATA_SUFFIXES) and not member.fault:
                continue
            try:
                files[index] = _contents_of(member)
            except ParseError as error:
                member.stream.seek(0)
                start = member.stream.read(_INSPECTED_BYTES).replace(b"\0", b"").decode("latin-1")
                fault = f"{member.name}{f':{error.line}' if error.line else ''}: {error.message}"
                needed = not member.path or is_needed(member.path, start, self._needed)
                faults.append((member.path, fault, needed))
                if needed and member.fault and not bundle.why_not_stored(member.path):
                    break  # Stopping here refuses a file that is too large before the rest is unpacked.
        # Only now is it known which tool's layout this is, since an archive lists its files in any order.
        for inner_path, fault, needed in faults:
            if needed and not bundle.why_not_stored(inner_path):
                raise BerthError(printable(f"snapshot {fault}"))
            self.skipped.append(fault)
        for index, file in list(files.items()):
            if why := bundle.why_not_stored(file.path):
                del files[index]
                self.skipped += [] if SNAPSHOT_TYPES.isdisjoint(file.objects) else [f"{file.name}: {why}"]
        if all(file.is_empty for file in files.values()) and not bundle.version:
            raise self._nothing_in([path])
        self._files[path] = files
        self._take_in(path, bundle, list(files.values()))

    def _take_in(self, path: str, bundle: Bundle, files: list[Contents]) -> None:
        cluster = self.cluster
        cluster.version = bundle.version or cluster.version
        self._stated_times += bundle.times
        for file in files:
            in_part = set(bundle.refused).union(*(self._read_header(header, file.name) for header in file.headers))
            cluster.withheld |= in_part
            cluster.api_versions |= file.api_versions
            self._merge(file, in_part)
            if file.is_empty and (kind := kind_by_path(file.path)) and kind not in (*bundle.refused, "ConfigMap"):
                cluster.gaps.append(f"{file.name} holds no objects, so some of the kind {kind} may be missing.")
        self._declare(bundle.listed - bundle.refused.keys())
        namespaces = {name for file in files for _, name in file.objects.get(("", "Namespace"), ())}
        for kind, failed in bundle.refused.items():
            read_in = {key[0] for file in files for key in file.objects.get((RESOURCES[kind].group, kind), ())}
            if failed - {""}:
                cluster.known_namespaces.setdefault(kind, set()).update((namespaces | read_in) - failed)
        if bundle.refused:
            cluster.gaps.append(f"The tool that made {path} could not list: {', '.join(sorted(bundle.refused))}.")
        if lack := bundle.missing_pods(files, namespaces):
            cluster.gaps.append(f"{path} {lack}, so nodes may run more than it shows.")

    def _merge(self, file: Contents, in_part: Collection[str]) -> None:
        """Merges in a file's objects.

        Of two copies, the one with the higher resourceVersion wins, or else the later.
        """
        for type_, objects in file.objects.items():
            merged, holders = self._objects.setdefault(type_, {}), self._holders.setdefault(type_, {})
            for key in objects.keys() & merged.keys():
                is_older = _is_older(objects[key], merged[key])
                (file if is_older else holders[key]).superseded[type_, key] += 1
                if is_older:
                    del objects[key]
            merged.update(objects)
            holders.update(dict.fromkeys(objects, file))
            if type_ in SNAPSHOT_TYPES and type_[1] not in in_part:
                self._present.add(type_[1])

    def _read_header(self, header: Any, name: str) -> set[str]:
        """Takes what `berth snapshot` recorded, and returns the kinds that it could not list everywhere."""
        if type(version := dig(header, "version")) is not int or not 1 <= version <= SNAPSHOT_FORMAT:
            known = f"this berth reads 1 to {SNAPSHOT_FORMAT}"
            raise BerthError(printable(f"snapshot {name}: has version {show(version)}, and {known}"))
        cluster, cluster_name = self.cluster, text(header.get("cluster"))
        if cluster.name and cluster_name not in ("", cluster.name):
            cluster.gaps.append(f"Snapshots of {show(cluster.name)} and {show(cluster_name)} are read as one cluster.")
        cluster.format = min(cluster.format or version, version)
        cluster.name = cluster_name or cluster.name
        cluster.version = text(header.get("serverVersion")) or cluster.version
        cluster.api_versions.update(map(text, sequence(header.get("apiVersions"))))
        self._stated_times += filter(None, [text(header.get("time"))])
        for kind, namespaces in mapping(header.get("namespaces")).items():
            cluster.known_namespaces.setdefault(kind, set()).update(map(text, sequence(namespaces)))
        self._declare(set(map(text, sequence(header.get("kinds")))))
        return set(map(text, sequence(header.get("withheld"))))

    def _declare(self, kinds: set[str]) -> None:
        """Marks kinds as listed across the cluster, even if they have no objects."""
        for kind in kinds.intersection(SNAPSHOT_KINDS):
            self._objects.setdefault((RESOURCES[kind].group, kind), {})
            self._listed.add(kind)

    def _finish(self, paths: Sequence[str]) -> None:
        cluster, files = self.cluster, [file for files in self._files.values() for file in files.values()]
        if SNAPSHOT_TYPES.isdisjoint(self._objects):
            raise self._nothing_in(paths)
        for type_, objects in self._objects.items():
            if type_ in SNAPSHOT_TYPES:
                cluster.fill(type_[1], objects)
        # A plain list may cover one namespace only, so it cannot complete a kind that is known in part.
        cluster.withheld -= self._listed | (self._present - {*cluster.known_namespaces, "Namespace"})
        if any("***" in name for _, name in cluster.objects("Node")):  # troubleshoot.sh masks IP addresses like this.
            cluster.gaps.append("The names of nodes are redacted, so several nodes may have been taken for one.")
        cluster.gaps += _unlisted_nodes(cluster)
        cluster.gaps = [printable(gap) for gap in dict.fromkeys(cluster.gaps)]
        newest = max((file.newest_timestamp for file in files), default="")
        cluster.read_at = min(self._stated_times, default=newest)
        cluster.read_at_is_lower_bound = bool(newest) and not self._stated_times
        self._objects, self._holders = {}, {}  # `entries` needs none of these copies
        for file in files:
            file.objects = {}

    def _nothing_in(self, paths: Sequence[str]) -> BerthError:
        lack = "holds no nodes, pods, volumes or workloads; make one with `berth snapshot`"
        skipped = f". Skipped {count(len(self.skipped), 'file')}: {listed(self.skipped, 1)}" if self.skipped else ""
        return BerthError(printable(f"snapshot {listed(list(paths))}: {lack}{skipped}"))


def _unlisted_nodes(cluster: Cluster) -> list[str]:
    """Returns a note if pods run on nodes that the dump lacks. Each command reports a dump with no nodes at all."""
    nodes = {name for _, name in cluster.objects("Node")}
    unlisted: Counter[str] = Counter()
    for pod in cluster.objects("Pod").values() if nodes else ():
        node = text(dig(pod, "spec", "nodeName"))
        if node and node not in nodes and dig(pod, "status", "phase") not in ("Succeeded", "Failed"):
            unlisted[node] += 1
    if not unlisted:
        return []
    lack = (
        f"{count(len(unlisted), 'node')} ({listed(sorted(unlisted))}) on which it has {count(unlisted.total(), 'pod')}"
    )
    return [f"The snapshot lacks {lack}. Their room and labels are not known, so any verdict may be wrong."]


def _contents_of(member: Member) -> Contents:
    if member.fault:
        raise ParseError(0, member.fault)
    member.stream.seek(0)
    file, stream = Contents(member.path, member.name), objects_only(member.stream)
    file.read(stream)
    if not file.is_empty and not any(dig(header, "time") for header in file.headers):
        file.newest_timestamp = newest_timestamp(stream)
    return file


def _is_older(obj: Obj, other: Obj) -> bool:
    ours, theirs = (text(copy["metadata"].get("resourceVersion")) for copy in (obj, other))
    return ours.isdecimal() and theirs.isdecimal() and (len(ours), ours) < (len(theirs), theirs)
