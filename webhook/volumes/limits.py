"""Decides which attach limit holds for a driver on a node, and records where it comes from."""

import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.disks import CSI_DRIVERS, csi_driver
from webhook.model.paths import Obj, show, text
from webhook.policy import schema
from webhook.volumes import limit_table
from webhook.volumes.place import labels_of

KEY = "limits.yaml"
VARIABLE = "KUBE_MAX_PD_VOLS"
ENVIRONMENT, CONFIG_MAP, TABLE, DRIVER = VARIABLE, "ConfigMap", "table", "driver"

_MAX_COUNT = 2**31 - 1


class Entry(NamedTuple):
    driver: str
    instance_type: str  # a shell-style pattern
    limit: int


class Limit(NamedTuple):
    disks: int
    source: str


class Limits(NamedTuple):
    """Holds the limits that an admin has configured, in the ConfigMap and the environment."""

    entries: tuple[Entry, ...] = ()
    environment: int | None = None

    def configured(self, driver: str, node: Obj | None) -> Limit | None:
        if self.environment is not None and driver in CSI_DRIVERS:
            return Limit(self.environment, ENVIRONMENT)
        machine = instance_type(node)
        matching = (e for e in self.entries if e.driver == driver and fnmatchcase(machine, e.instance_type))
        return next((Limit(entry.limit, CONFIG_MAP) for entry in matching), None)

    def resolve(self, driver: str, own: int | None, node: Obj | None) -> Limit | None:
        """Returns the limit to store, or None for no limit.

        The driver's `own` count is never raised, because pods would then hang while attaching.
        """
        configured = self.configured(driver, node)
        if own is None:
            return configured or _from_table(driver, node)
        return configured if configured and configured.disks < own else Limit(own, DRIVER)

    def pending(self, driver: str, stored: Limit | None, node: Obj | None) -> Limit | None:
        """Returns the limit that would apply if the driver registered again, or None if that is the stored one."""
        if stored is None or stored.source == DRIVER:
            wanted = self.resolve(driver, stored.disks if stored else None, node)
        else:  # the driver's own count is no longer known
            wanted = self.configured(driver, node)
        return wanted if wanted and (stored is None or wanted.disks != stored.disks) else None

    def needs_type(self, driver: str, own: int | None) -> bool:
        """Says whether the node's machine type could decide the limit."""
        if self.environment is not None and driver in CSI_DRIVERS:
            return False
        first = next((entry for entry in self.entries if entry.driver == driver), None)
        return first.instance_type != "*" if first else own is None and driver in limit_table.TABLES


def instance_type(node: Obj | None) -> str:
    found = labels_of(node)
    return text(found.get(labels.INSTANCE_TYPE)) or text(found.get(labels.BETA_INSTANCE_TYPE))


def parse_entries(document: Any) -> tuple[Entry, ...]:
    """Parses the ConfigMap's entries, or raises a PolicyError that names the entry at fault."""
    entries = []
    for item, where in schema.entries(document, KEY):
        raw = schema.section(item, where, ("driver", "instanceType", "count"))
        driver = csi_driver(schema.string(raw.get("driver"), f"{where}.driver"))
        if not labels.is_subdomain(driver.lower()):
            raise schema.PolicyError(f"{where}.driver: {show(driver)} is not a CSI driver's name")
        if raw.get("count") is None:
            raise schema.PolicyError(f"{where}.count: is required")
        pattern = schema.string(raw.get("instanceType", "*"), f"{where}.instanceType")
        entries.append(Entry(driver, pattern, schema.integer(raw["count"], f"{where}.count", 0, 0, _MAX_COUNT)))
    return tuple(entries)


def parse_environment(value: str | None) -> int | None:
    if not value:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", value) or not int(value):
        raise BerthError(f"{VARIABLE} must be a positive whole number, not {show(value)}")
    return int(value)


def _from_table(driver: str, node: Obj | None) -> Limit | None:
    table, machine = limit_table.TABLES.get(driver), instance_type(node).lower()
    if table is None or not machine:
        return None
    if table is limit_table.GCE and not re.fullmatch(limit_table.GCE_SHARED_CORE, machine):
        override = text(labels_of(node).get(limit_table.GCE_OVERRIDE_LABEL))
        if re.fullmatch(r"[0-9]{1,3}", override) and 0 < int(override) <= limit_table.GCE_MOST:
            return Limit(int(override), TABLE)
    for pattern, figure in table.rows:
        if found := re.fullmatch(pattern, machine):
            if isinstance(figure, dict):
                size = int(found[1] or 0)
                figure = figure[min((bound for bound in figure if size <= bound), default=max(figure))]
            return Limit(figure - table.reserved, TABLE)
    return None
