"""Holds what is known of a cluster, from a snapshot or from watches."""

from collections.abc import Callable, Iterable, Mapping

from webhook.model.paths import Obj, dig, text

Key = tuple[str, str]  # namespace ("" for cluster-scoped kinds), name
Listener = Callable[[str, Obj | None, Obj | None], None]  # kind, the object before, the object after


def key_of(obj: Obj) -> Key:
    metadata = obj.get("metadata")
    return text(dig(metadata, "namespace")), text(dig(metadata, "name"))


def claim_ref(volume: Obj) -> Key:
    return text(dig(volume, "spec", "claimRef", "namespace")), text(dig(volume, "spec", "claimRef", "name"))


class Cluster:
    """Holds a cluster's objects by kind. A kind that was never listed is unknown, which is not the same as empty."""

    def __init__(self) -> None:
        self._objects: dict[str, dict[Key, Obj]] = {}
        # A kind is indexed here once it has been asked for by namespace.
        self._by_namespace: dict[str, dict[str, dict[Key, Obj]]] = {}
        self._listeners: list[Listener] = []
        self.withheld: set[str] = set()  # kinds that were asked for across the cluster, and refused
        # These hold the namespaces in which a withheld kind could be listed, and the objects that could be read by
        # name.
        self.known_namespaces: dict[str, set[str]] = {}
        self.known_names: dict[str, set[Key]] = {}
        # The version of the snapshot format whose fields it has. With 0, it is not berth's own list: its objects are
        # whole, and nothing says whether a kind that it lacks was listed.
        self.format = 0
        # Each is empty where it is not known.
        self.name = ""  # as the kubeconfig's context names the cluster
        self.version = ""  # the API server's gitVersion, such as v1.34.3-eks-113cf36
        self.read_at = ""  # when the reading began, such as 2026-01-31T09:30:00Z
        self.read_at_is_lower_bound = False  # the dump states no time, so `read_at` is its newest timestamp
        # The cluster is known to serve these. Each is also there as group/version/Kind.
        self.api_versions: set[str] = set()
        self.gaps: list[str] = []  # sentences that say what a dump is known to lack

    def knows(self, kind: str, namespace: str = "", name: str = "") -> bool:
        """Says whether an object that is missing here really does not exist.

        It answers for the whole cluster, for one namespace, or for one name.
        """
        if kind not in self.withheld:
            return kind in self._objects
        return namespace in self.known_namespaces.get(kind, ()) or (namespace, name) in self.known_names.get(kind, ())

    def has_fields_of(self, snapshot_format: int) -> bool:
        """Says whether a field that this format first kept is really unset where it is absent."""
        return not self.format or self.format >= snapshot_format

    def objects(self, kind: str) -> Mapping[Key, Obj]:
        return self._objects.get(kind, {})

    def in_namespace(self, kind: str, namespace: str) -> Mapping[Key, Obj]:
        """Returns one namespace's objects from an index, so that other namespaces do not slow it down."""
        if kind not in self._by_namespace:
            grouped: dict[str, dict[Key, Obj]] = {}
            for key, obj in self.objects(kind).items():
                grouped.setdefault(key[0], {})[key] = obj
            self._by_namespace[kind] = grouped
        return self._by_namespace[kind].get(namespace, {})

    def get(self, kind: str, name: str, namespace: str = "") -> Obj | None:
        return self.objects(kind).get((namespace, name))

    def listen(self, listener: Listener) -> None:
        """Calls the listener at every later change, so that it can keep an index."""
        self._listeners.append(listener)

    def declare(self, kind: str) -> None:
        """Marks a kind as known, even if it has no objects."""
        self._objects.setdefault(kind, {})

    def put(self, kind: str, obj: Obj) -> None:
        objects, key = self._objects.setdefault(kind, {}), key_of(obj)
        old = objects.get(key)
        if old != obj:
            objects[key] = obj
            self._tell(kind, old, obj)

    def fill(self, kind: str, objects: dict[Key, Obj]) -> None:
        """Adds many objects at once, which is quick while nothing listens."""
        self.declare(kind)
        if self._listeners:
            for obj in objects.values():
                self.put(kind, obj)
        else:
            self._objects[kind].update(objects)
            self._by_namespace.pop(kind, None)

    def remove(self, kind: str, keys: Iterable[Key]) -> None:
        for key in keys:
            old = self._objects.get(kind, {}).pop(key, None)
            if old is not None:
                self._tell(kind, old, None)

    def _tell(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if (grouped := self._by_namespace.get(kind)) is not None:
            key = key_of(new or old or {})
            siblings = grouped.setdefault(key[0], {})
            siblings.pop(key, None)
            if new is not None:
                siblings[key] = new
            elif not siblings:
                del grouped[key[0]]
        for listener in self._listeners:
            listener(kind, old, new)
