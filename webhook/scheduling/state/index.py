"""A cluster, indexed for scheduling."""

from collections.abc import Callable, Iterator

from webhook.errors import BerthError
from webhook.model.cluster import Cluster, Key
from webhook.model.paths import Obj, dotted, printable
from webhook.model.versions import DEFAULT_FEATURES, Features
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.free_resources import FreeResources
from webhook.scheduling.state.nodes import NodeIndex
from webhook.scheduling.state.pods import PodIndex
from webhook.scheduling.state.storage import StorageIndex
from webhook.scheduling.state.stored_pods import PodReader

_INDEXED_KINDS = ("Node", "Pod", "PersistentVolume", "CSINode", "VolumeAttachment")
_BETWEEN_PAUSES = 500


class ClusterIndex:
    """What the cluster stores, and nothing that might be. Each change costs in proportion to that one object.

    What-ifs never write to it: they make a ClusterState on top. So the webhook keeps one current from its watches, and
    every request shares it.
    """

    def __init__(self, cluster: Cluster, features: Features = DEFAULT_FEATURES) -> None:
        """It is empty until `fill` has run."""
        self.cluster, self.features = cluster, features
        self.nodes = NodeIndex()
        self.pods = PodIndex()
        self.permanent_pods = PodIndex()  # those of them that never leave their node
        self.storage = StorageIndex()
        self.free, self.free_when_emptied = FreeResources(), FreeResources()
        self.generation = 0  # rises with each change, which ends every state that was made before it
        self.lowest_priority = 1 << 31  # no pod that there has been had a lower one
        self._reader = PodReader(features)

    @classmethod
    def of(cls, cluster: Cluster, features: Features = DEFAULT_FEATURES) -> "ClusterIndex":
        index = cls(cluster, features)
        for _ in index.fill():
            pass
        return index

    def fill(self, on_error: Callable[[BerthError], None] | None = None) -> Iterator[None]:
        """Takes in what the cluster holds, and pauses now and then. The cluster may change during a pause.

        Without `on_error`, an object that cannot be read ends it.
        """
        for kind in _INDEXED_KINDS:
            objects = self.cluster.objects(kind)
            keys = list(objects)
            for start in range(0, len(keys), _BETWEEN_PAUSES):
                for key in keys[start : start + _BETWEEN_PAUSES]:
                    try:
                        self.update(kind, key, objects.get(key))
                    except BerthError as error:
                        if on_error is None:
                            raise
                        on_error(error)
                yield

    def update(self, kind: str, key: Key, obj: Obj | None) -> None:
        """None removes the object. Saying the same thing twice does no harm."""
        self.generation += 1
        try:
            if kind == "Pod":
                self._put_pod(key, obj)
            elif kind == "Node":
                self._put_node(key[1], obj)
            elif kind == "PersistentVolume":
                self.storage.put_volume(key[1], obj)
            elif kind == "CSINode":
                self.storage.put_csi_node(key[1], obj)
            elif kind == "VolumeAttachment":
                self.storage.put_attachment(key[1], obj)
        except Refused as fault:
            raise unreadable(kind, key, f"{dotted(fault.path)}: {fault.message}") from None
        except (AttributeError, TypeError):  # the path for pods is too hot to test each field's type
            raise unreadable(kind, key, "a field has the wrong type") from None

    def _put_node(self, name: str, obj: Obj | None) -> None:
        self._touch_node(name)
        if name in self.nodes.by_name:
            self.nodes.remove(self.nodes.by_name[name])
        if obj is not None:
            self.nodes.add(obj)
            self._touch_node(name)

    def _touch_node(self, name: str) -> None:
        self.free.touch(self.nodes, name)
        self.free_when_emptied.touch(self.nodes, name)

    def _put_pod(self, key: Key, obj: Obj | None) -> None:
        if (old := self.pods.stored(key)) is not None:
            self.pods.remove(old)
            self.free.touch(self.nodes, old.node)
            if old.template.permanent:
                self.permanent_pods.remove(old)
                self.free_when_emptied.touch(self.nodes, old.node)
            if not self.pods.of(old.template):
                self._reader.forget(old.template)
        if obj is not None:
            pod = self._reader.read(key, obj)
            self.pods.add(pod)
            self.lowest_priority = min(self.lowest_priority, pod.template.priority)
            self.free.touch(self.nodes, pod.node)
            if pod.template.permanent:
                self.permanent_pods.add(pod)
                self.free_when_emptied.touch(self.nodes, pod.node)


def unreadable(kind: str, key: Key, why: str) -> BerthError:
    return BerthError(printable(f"cannot use {kind} {'/'.join(filter(None, key))} of the cluster: {why}"))
