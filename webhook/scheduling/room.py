"""The filters that look inside one node: resources, host ports, disks in use, attach limits and free volumes."""

from collections.abc import Collection, Iterator

from webhook.model.cluster import Key
from webhook.model.disks import Attachment
from webhook.scheduling import disks
from webhook.scheduling.claims import Member, Unbound
from webhook.scheduling.load import Amounts, Port
from webhook.scheduling.mounts import Mount
from webhook.scheduling.nodes import UNLIMITED, Host, Mask
from webhook.scheduling.pod import Pod
from webhook.scheduling.residents import Resident
from webhook.scheduling.scene import Scene

Bound = dict[Key, tuple[str, Mask]]  # by claim, the volume that it takes and that volume's nodes


class Room:
    """The cluster's pods, less some and plus some. The index itself is never changed."""

    def __init__(self, scene: Scene, pod: Pod, own: Collection[Resident], *, empty: bool) -> None:
        self.scene, self.pod, self.empty = scene, pod, empty
        self.gone: set[Resident] = set()
        self.added: dict[Host, list[Resident]] = {}
        self.bound = {} if empty else dict(scene.bound)  # another choice by an earlier workload was possible
        self.taken = {volume for volume, _ in self.bound.values()}
        self._change: dict[Host, Amounts] = {}
        self._users: dict[Key, list[Resident]] = {}  # among those added
        self._disks: dict[Resident, list[Attachment]] = {}
        # A volume is detached once its pod has left.
        self._released = {disk for resident in own if resident.mounts for disk in self.disks_of(resident)}
        for resident in () if empty else own:
            self.leave(resident)

    def enter(self, resident: Resident, member: Member | None = None) -> None:
        self.added.setdefault(resident.host, []).append(resident)
        if member is not None and member.mounts:
            self._disks[resident] = [disk for disk, _ in member.disks]
        for key in resident.claims() if resident.mounts else ():
            self._users.setdefault(key, []).append(resident)
        self._account(resident, 1)

    def leave(self, resident: Resident) -> None:
        if resident in self.added.get(resident.host, ()):
            self.added[resident.host].remove(resident)
            for key in resident.claims() if resident.mounts else ():
                self._users[key].remove(resident)
        else:
            self.gone.add(resident)
        self._account(resident, -1)

    def present(self, resident: Resident) -> bool:
        """For a pod of the index."""
        return not self.empty and resident not in self.gone

    def pods_on(self, host: Host, *, special: bool = False) -> list[Resident]:
        stored = () if self.empty else host.special if special else host.pods
        return [*(resident for resident in stored if resident not in self.gone), *self.added.get(host, ())]

    def free(self, host: Host, resource: str) -> int:
        used = 0 if self.empty else host.used.get(resource, 0)
        change = self._change.get(host)
        return host.capacity(resource) - used - (change.get(resource, 0) if change else 0)

    def free_on(self, hosts: list[Host], resource: str) -> list[int]:
        """`free` for many nodes at once."""
        self.scene.tick()
        changed, counted = self._change, not self.empty
        return [
            self.free(host, resource)
            if host in changed
            else host.allocatable.get(resource, host.unlisted) - (counted and host.used.get(resource, 0))
            for host in hosts
        ]

    def admits(self, member: Member, host: Host) -> bool:
        for resource, amount in self.pod.load.requests:
            if self.free(host, resource) < amount:
                return False
        if any(self.port_holder(host, port) for port in self.pod.load.ports):
            return False
        if not member.mounts:
            return True
        if any(self.disk_holder(host, mount) for mount in member.mounts):
            return False
        return not any(self.over_limit(member, host)) and self.unmet(member, host, {}) is None

    def port_holder(self, host: Host, port: Port) -> Resident | None:
        if not host.special and host not in self.added:
            return None
        return next((r for r in self.pods_on(host, special=True) if any(map(port.clashes, r.load.ports))), None)

    def disk_holder(self, host: Host, mount: Mount) -> Resident | None:
        if not mount.clashes(mount._replace(raw={**mount.raw, "readOnly": False})):
            return None
        return next((r for r in self.pods_on(host, special=True) if any(map(mount.clashes, r.mounts))), None)

    def claim_holders(self, key: Key) -> list[Resident]:
        stored = [r for r in self.scene.index.pods.users.get(key, ()) if self.present(r) and r.host.bit]
        return stored + self._users.get(key, [])

    def over_limit(self, member: Member, host: Host) -> Iterator[str]:
        """The drivers of which the node cannot attach what the member adds."""
        index = self.scene.index
        for driver in {disk.driver for disk, _ in member.disks}:
            limit = index.limits.get(driver, {}).get(host.name)
            if limit is None:
                continue
            most = len(member.disks) + sum(len(resident.mounts) for resident in self.added.get(host, ()))
            if not self.empty:
                most += host.mounts + len(index.attachments.get(host.name, ()))
            if most > limit:
                mounted, held = self.attached(host, driver)
                new = {disk for disk, _ in member.disks if disk.driver == driver} - mounted
                if new and len(mounted | held) + len(new) > limit:
                    yield driver

    def slots(self, host: Host, driver: str) -> int:
        limit = self.scene.index.limits.get(driver, {}).get(host.name)
        return UNLIMITED if limit is None else limit - len(set.union(*self.attached(host, driver)))

    def attached(self, host: Host, driver: str) -> tuple[set[Attachment], set[Attachment]]:
        """The volumes of the node's pods, and those of its VolumeAttachments."""
        mounted = [disk for r in self.pods_on(host, special=True) if r.mounts for disk in self.disks_of(r)]
        held = [] if self.empty else [d for d in disks.held_on(self.scene, host.name) if d not in self._released]
        return {disk for disk in mounted if disk.driver == driver}, {disk for disk in held if disk.driver == driver}

    def disks_of(self, resident: Resident) -> list[Attachment]:
        if resident not in self._disks:
            self._disks[resident] = disks.of_resident(self.scene, resident)
        return self._disks[resident]

    def unmet(self, member: Member, host: Host, bindings: Bound) -> Unbound | None:
        """The first claim that can get no volume here. The volumes that the others take go into `bindings`."""
        for claim in member.unbound:
            if claim.key in self.bound:
                if not self.bound[claim.key][1] & host.bit:
                    return claim
                continue
            for _, volume, mask in claim.supply.on(host) if claim.supply.by_mask else ():
                if volume not in self.taken and all(volume != other for other, _ in bindings.values()):
                    bindings[claim.key] = volume, mask
                    break
            else:
                if not claim.supply.provisioned & host.bit:
                    return claim
        return None

    def volumes_for(self, member: Member, host: Host) -> Bound:
        bindings: Bound = {}
        self.unmet(member, host, bindings)
        return bindings

    def bind(self, bindings: Bound) -> None:
        self.bound |= bindings
        self.taken.update(volume for volume, _ in bindings.values())

    def unbind(self, bindings: Bound) -> None:
        for key in bindings:
            self.taken.remove(self.bound.pop(key)[0])

    def _account(self, resident: Resident, sign: int) -> None:
        change = self._change.setdefault(resident.host, {})
        for resource, amount in resident.load.requests:
            change[resource] = change.get(resource, 0) + sign * amount
