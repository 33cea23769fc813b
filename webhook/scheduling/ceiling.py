"""An upper bound on how many replicas fit. It may be too high and is never too low, so falling short is a proof."""

from collections import Counter
from collections.abc import Iterable, Sequence

from webhook.scheduling.board import Board
from webhook.scheduling.claims import Member
from webhook.scheduling.nodes import UNLIMITED, Host, Mask, union
from webhook.scheduling.supply import Supply
from webhook.scheduling.tallies import Skew

Caps = dict[Host, int]


class Ceiling:
    """For the board as it stands."""

    def __init__(self, board: Board, members: Sequence[Member]) -> None:
        self._board, self._members = board, members
        self._groups = Counter(member.mask for member in members)
        # Claims that every member has, each to itself, and that only a volume on offer can meet.
        each = [Counter(c.supply for c in m.unbound if c.private and c.key not in board.room.bound) for m in members]
        self._supplies = {s: n for s in each[0] if not s.dynamic and (n := min(counts[s] for counts in each))}
        self._drivers = self._private_disks()
        self._skews = [skew for skew in board.skews if skew.grows]
        paired = self._skews if len(self._skews) > 1 else []
        self._by_node = [skew for skew in paired if all(not nodes & (nodes - 1) for nodes in skew.domains.values())]
        sharing = Counter(key for member in members for key, _ in member.sole)  # a ReadWriteOncePod claim
        self._unshared = len(members) + 1 - max(sharing.values(), default=1)
        self.caps = self._node_caps(board.reach() & union(self._groups))

    def within(self, mask: Mask) -> int:
        self._board.scene.tick()
        caps = {host: self.caps[host] for host in self._board.scene.nodes.each(mask) if host in self.caps}
        total = min(self._most(caps), self._by_group(caps))
        for skew in self._by_node:
            total = min(total, max(self._at_level(caps, skew, level) for level in self._levels(caps, skew)))
        return min(total, self._unshared)

    def in_best(self, key: str, domains: int) -> int:
        """If only so many domains of a key may be used, whichever they are."""
        return sum(sorted(map(self._room, _by_domain(self.caps, key).values()), reverse=True)[:domains])

    def _node_caps(self, mask: Mask) -> Caps:
        board, room, first = self._board, self._board.room, self._members[0]
        load, hosts = board.pod.load, list(board.scene.nodes.each(mask))
        exclusive = [mount for mount in first.mounts if mount.clashes(mount)]
        most = [1 if load.ports or exclusive else len(self._members)] * len(hosts)
        for key in board.own_keys:
            most = [1 if key in host.labels else cap for host, cap in zip(hosts, most, strict=True)]
        for resource, amount in load.requests:
            most = list(map(min, most, [free // amount for free in room.free_on(hosts, resource)]))
        caps = {host: cap for host, cap in zip(hosts, most, strict=True) if cap > 0}
        for count, host in enumerate(hosts if load.ports or first.mounts else (), 1):
            if count % 256 == 0:
                board.scene.tick()
            taken = any(room.port_holder(host, port) for port in load.ports)
            if taken or any(room.disk_holder(host, mount) for mount in first.mounts):
                caps.pop(host, None)
            elif host in caps:
                caps[host] = min(caps[host], self._volume_cap(host))
        return {host: cap for host, cap in caps.items() if cap > 0}

    def _private_disks(self) -> dict[str, int]:
        """How many volumes each member at least has to itself, by driver."""
        users = Counter(disk for member in self._members for disk in {disk for disk, _ in member.disks})
        each = [Counter(d.driver for d in {d for d, _ in member.disks} if users[d] == 1) for member in self._members]
        return {driver: n for driver in each[0] if (n := min(counts[driver] for counts in each))}

    def _volume_cap(self, host: Host) -> int:
        room, cap = self._board.room, UNLIMITED
        for driver, count in self._drivers.items():
            cap = min(cap, room.slots(host, driver) // count)
        for supply, count in self._supplies.items():
            cap = min(cap, sum(name not in room.taken for _, name, _ in supply.on(host)) // count)
        return cap

    def _most(self, caps: Caps) -> int:
        for skew in (*self._skews, *self._skews[:-1]):  # what one constraint allows limits the others
            limits = self._limits(caps, skew)
            caps = {host: min(cap, limits[host.labels[skew.key]]) for host, cap in caps.items()}
        return min([self._room(caps), *(sum(self._limits(caps, skew).values()) for skew in self._skews)])

    def _room(self, caps: Caps) -> int:
        """Under every constraint but spread."""
        most = sum(caps.values())
        for key in self._board.own_keys if len(caps) > 1 else ():
            loose = sum(cap for host, cap in caps.items() if key not in host.labels)
            most = min(
                most, loose + len({host.labels[key] for host, cap in caps.items() if cap and key in host.labels})
            )
        if len(self._groups) > 1 or self._supplies:
            mask = union(host.bit for host in caps)
            for supply, count in self._supplies.items() if len(caps) > 1 else ():
                most = min(most, self._offered(supply, mask) // count)
            if len(self._groups) < 50 or len(caps) > 1:
                most = min(most, sum(count for group, count in self._groups.items() if group & mask))
        return most

    def _offered(self, supply: Supply, mask: Mask) -> int:
        taken = self._board.room.taken
        return sum(
            name not in taken for nodes, offers in supply.by_mask.items() if nodes & mask for _, name, _ in offers
        )

    def _by_group(self, caps: Caps) -> int:
        """Members that their volumes tie to the same nodes compete for those alone."""
        if len(self._groups) == 1:
            return len(self._members)
        each, mask = self._board.scene.nodes.each, union(host.bit for host in caps)
        return sum(
            min(count, self._room({host: caps[host] for host in each(group & mask)}))
            for group, count in self._groups.items()
        )

    def _limits(self, caps: Caps, skew: Skew) -> dict[str, int]:
        """How many each domain can take: no more than maxSkew above the most that the emptiest can ever hold."""
        self._board.scene.tick()
        parts = _by_domain(caps, skew.key)
        rooms = {value: self._room(part) if len(part) > 1 else sum(part.values()) for value, part in parts.items()}
        count = skew.counts.get
        top = skew.spread.skew + (0 if skew.too_few else min(count(v, 0) + rooms.get(v, 0) for v in skew.domains))
        return {value: max(0, min(room, top - count(value, 0))) for value, room in rooms.items()}

    def _levels(self, caps: Caps, skew: Skew) -> Iterable[int]:
        """What the count on the emptiest node can come to."""
        if skew.too_few:
            return [0]
        by_value = {host.labels[skew.key]: cap for host, cap in caps.items()}
        highest = min(skew.counts.get(value, 0) + by_value.get(value, 0) for value in skew.domains)
        mean = (sum(skew.counts.values()) + len(self._members)) // len(skew.domains)
        return range(skew.least, min(highest, mean) + 1)

    def _at_level(self, caps: Caps, skew: Skew, level: int) -> int:
        """If the emptiest node ends at `level`, each ends between that and maxSkew more. The others must allow it."""
        short = {host: level - skew.counts.get(host.labels[skew.key], 0) for host in caps}
        caps = {host: max(0, min(cap, short[host] + skew.spread.skew)) for host, cap in caps.items()}
        for other in self._skews:
            needed: Counter[str] = Counter()
            for host, lacking in short.items():
                needed[host.labels[other.key]] += max(0, lacking)
            limits = self._limits(caps, other)
            if any(count > limits[value] for value, count in needed.items()):
                return 0
        return self._most(caps)


def _by_domain(caps: Caps, key: str) -> dict[str, Caps]:
    parts: dict[str, Caps] = {}
    for host, cap in caps.items():
        parts.setdefault(host.labels[key], {})[host] = cap
    return parts
