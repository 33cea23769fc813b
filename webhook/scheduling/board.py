"""One state of the cluster as one kind of pod sees it. Pods are put on and taken off, and the filters follow."""

from collections.abc import Callable, Collection, Iterator

from webhook.scheduling.claims import Member
from webhook.scheduling.load import largest_request
from webhook.scheduling.nodes import Host, Mask, union
from webhook.scheduling.pod import Check, Pod, intersection
from webhook.scheduling.residents import Group, Resident
from webhook.scheduling.room import Bound, Room
from webhook.scheduling.scene import Scene
from webhook.scheduling.tallies import Skew, Tally
from webhook.scheduling.terms import NO_TERMS, PodTerm, Spread


class Board:
    """`own` pods are left out. An `empty` board leaves out every pod."""

    def __init__(self, scene: Scene, pod: Pod, own: Collection[Resident] = (), *, empty: bool = False) -> None:
        self.scene, self.pod, nodes = scene, pod, scene.nodes
        self.room = Room(scene, pod, {*own, *scene.evicted}, empty=empty)
        self.terms = NO_TERMS if pod.bypasses else pod.terms.incoming()
        self.attracts = [Tally(nodes, term.key) for term in self.terms.affinity]
        self.repels = [Tally(nodes, term.key) for term in self.terms.anti]
        self.repelled: dict[str, Tally] = {}  # by other pods' terms, for each topology key
        self.skews = [self._skew(spread) for spread in pod.spreads]
        self.attracts_own = bool(self.attracts) and self.is_partner(pod.group)
        self.own_keys = sorted({term.key for term in self.terms.anti if scene.selects(term, pod.group)})
        self._effects: dict[tuple[Group, int], list[Tally | Skew]] = {}
        self.bindings: dict[Resident, Bound] = {}  # the free volumes that each pod holds while it is on the board
        for count, resident in enumerate(() if empty else self._concerned() - self.room.gone, 1):
            if count % 1024 == 0:
                scene.tick()
            self._count(resident, 1)

    def is_partner(self, group: Group) -> bool:
        """A pod satisfies required affinity only if it matches every term."""
        return all(self.scene.selects(term, group) for term in self.terms.affinity)

    def place(self, member: Member, host: Host) -> Resident:
        pod = self.pod
        resident = Resident(member.name, pod.group, host, pod.load, pod.terms, member.mounts, {})
        if member.unbound:
            self.bindings[resident] = self.room.volumes_for(member, host)
        self.enter(resident, member)
        return resident

    def enter(self, resident: Resident, member: Member | None = None) -> None:
        self.room.enter(resident, member)
        if resident in self.bindings:
            self.room.bind(self.bindings[resident])
        self._count(resident, 1)

    def lift(self, resident: Resident) -> None:
        self.room.leave(resident)
        self.room.unbind(self.bindings.get(resident, {}))
        self._count(resident, -1)

    def reach(self) -> Mask:
        """The nodes that are open now or may open as more replicas come, whatever is inside them."""
        mask = self.pod.mask
        for tally in (*self.repels, *self.repelled.values()):
            mask &= ~tally.mask
        for passes in self._attracted():
            mask &= passes
        for skew in self.skews:
            mask &= skew.labelled if skew.grows else skew.allowed
        return mask

    def open(self, member: Member) -> Mask:
        """The nodes that pass all but the filters of `Room.admits`."""
        mask = self.reach() & member.mask
        for skew in self.skews:
            mask &= skew.allowed
        return 0 if any(self.room.claim_holders(key) for key, _ in member.sole) else mask

    @property
    def awaits_first(self) -> bool:
        """The first pod of a group that is drawn to itself may go anywhere."""
        return self.attracts_own and not any(tally.mask for tally in self.attracts)

    def passing(self, member: Member) -> Mask:
        return intersection(self.checks(member), self.scene.nodes.all)

    def checks(self, member: Member) -> list[Check]:
        """Each constraint with every node that passes it: the most lasting ones first."""
        pod, everything = self.pod, self.scene.nodes.all
        checks = [*pod.checks, *member.checks, *self._inside(member)]
        for i, passes in enumerate(self._attracted()):
            checks.append(Check("pod-affinity", pod.term_path("podAffinity", i), passes, self.terms.affinity[i]))
        for i, tally in enumerate(self.repels):
            path = pod.term_path("podAntiAffinity", i)
            checks.append(Check("anti-affinity", path, everything & ~tally.mask, self.terms.anti[i]))
        # Where the pod's own term says the same, its replicas' terms add nothing.
        if (mask := union(t.mask for t in self.repelled.values())) & ~union(tally.mask for tally in self.repels):
            checks.append(Check("repelled", (*pod.path[:-1], "metadata", "labels"), everything & ~mask))
        checks += [Check("spread", (*pod.path, *skew.spread.path), skew.allowed, skew) for skew in self.skews]
        return checks

    def selected(self, term: PodTerm) -> list[Resident]:
        """The pods on the board that a term selects."""
        stored = [] if self.room.empty else [r for r in self.scene.selected(term) if self.room.present(r)]
        return stored + [r for pods in self.room.added.values() for r in pods if self.scene.selects(term, r.group)]

    def repellers(self) -> list[tuple[Resident, PodTerm]]:
        """The pods on the board whose own anti-affinity selects this pod."""
        found = [r for r in self._holders() if self.room.present(r)]
        found += [resident for pods in self.room.added.values() for resident in pods]
        return [(r, term) for r in found for term in r.terms.anti if self.scene.selects(term, self.pod.group)]

    def _inside(self, member: Member) -> Iterator[Check]:
        pod, room, nodes = self.pod, self.room, self.scene.nodes
        hosts = list(nodes.each(nodes.all))

        def where(passes: Callable[..., bool], subject: object) -> Mask:
            self.scene.tick()
            return nodes.all ^ union(host.bit for host in hosts if not passes(host, subject))

        for resource, amount in pod.load.requests:
            free = zip(hosts, room.free_on(hosts, resource), strict=True)
            mask = nodes.all ^ union([host.bit for host, left in free if left < amount])
            yield Check("resource", (*pod.path, *largest_request(pod.spec, resource)), mask, (resource, amount))
        for port in pod.load.ports:
            yield Check(
                "host-port", (*pod.path, *port.path), where(lambda h, p: not room.port_holder(h, p), port), port
            )
        for mount in member.mounts:
            if not mount.claim(member.name):
                mask = where(lambda h, m: not room.disk_holder(h, m), mount)
                yield Check("disk-in-use", (*pod.path, "volumes", mount.position), mask, mount)
        for key, path in member.sole:
            yield Check("claim-in-use", path, 0 if room.claim_holders(key) else nodes.all, key)
        unmet = {host: room.unmet(member, host, {}) for host in hosts} if member.unbound else {}
        for claim in member.unbound:
            yield Check("unbound-claim", claim.path, where(lambda h, c: unmet[h] is not c, claim), claim)
        for driver, path in {disk.driver: path for disk, path in reversed(member.disks)}.items():
            if driver in self.scene.index.limits:
                yield Check(
                    "attach-limit", path, where(lambda h, d: d not in room.over_limit(member, h), driver), driver
                )

    def _attracted(self) -> list[Mask]:
        return [tally.labelled if self.awaits_first else tally.mask for tally in self.attracts]

    def _skew(self, spread: Spread) -> Skew:
        pod, nodes = self.pod, self.scene.nodes
        eligible = pod.selected if spread.honors_affinity else nodes.all
        if spread.honors_taints:
            eligible &= pod.untainted
        for other in pod.spreads:
            eligible &= nodes.with_key(other.term.key)
        if pod.daemon and spread.honors_affinity:  # each pod is tied to one node, so there is one domain
            spread = spread._replace(term=spread.term._replace(selector=None))
        return Skew(nodes, spread, eligible, self.scene.selects(spread.term, pod.group))

    def _holders(self) -> set[Resident]:
        if self.pod.bypasses:
            return set()
        return {
            resident
            for term, holders in self.scene.index.pods.holders(self.pod.group.labels)
            if self.scene.selects(term, self.pod.group)
            for resident in holders
            if resident.terms.anti and resident.host.bit
        }

    def _concerned(self) -> set[Resident]:
        found = self._holders()
        counted = [skew.spread.term for skew in self.skews if skew.spread.term.selector]
        for term in {*self.terms.affinity[:1], *self.terms.anti, *counted}:
            found.update(self.scene.selected(term))
        return found

    def _count(self, resident: Resident, delta: int) -> None:
        mark = resident.group, id(resident.terms)  # the terms outlive the board, since their pods do
        effects = self._effects.get(mark)
        if effects is None:
            effects = self._effects[mark] = self._effects_of(resident)
        for tally in effects:
            if not (resident.metadata and isinstance(tally, Skew) and resident.leaving):
                tally.add(resident.host, delta)

    def _effects_of(self, resident: Resident) -> list[Tally | Skew]:
        selects, group = self.scene.selects, resident.group
        effects: list[Tally | Skew] = [*self.attracts] if self.is_partner(group) else []
        effects += [tally for term, tally in zip(self.terms.anti, self.repels, strict=True) if selects(term, group)]
        effects += [skew for skew in self.skews if skew.spread.term.selector and selects(skew.spread.term, group)]
        for term in () if self.pod.bypasses else resident.terms.anti:
            if selects(term, self.pod.group):
                effects.append(self.repelled.setdefault(term.key, Tally(self.scene.nodes, term.key)))
        return effects
