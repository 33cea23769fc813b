"""Finds and merges kubeconfig files, and picks one context."""

import os
from collections import Counter
from typing import Any, Literal

import msgspec
import yaml
from kubernetes.config.kube_config import ConfigNode, KubeConfigMerger

from webhook.errors import BerthError
from webhook.kube.connection.context import KubeContext
from webhook.kube.connection.login import Login
from webhook.model.paths import Obj, listed, show


def find_context(kubeconfig: str | None = None, name: str | None = None) -> KubeContext:
    """Reads `kubeconfig`, else $KUBECONFIG, else ~/.kube/config. It never falls back to an address on localhost."""
    paths = _paths(kubeconfig)
    merged, where = _Merger(paths).config, f"kubeconfig {os.pathsep.join(paths)}"
    contexts, clusters, users = (
        {entry["name"]: entry.value[kind] for entry in merged.value[f"{kind}s"]}
        for kind in ("context", "cluster", "user")
    )
    if not contexts:
        raise BerthError(f"no cluster to read: {where} has no contexts")
    if (name := name or merged["current-context"]) not in contexts:
        lacks = f"no context {show(name)}" if name else "no current-context"
        raise BerthError(f"{where} has {lacks}; it has {listed([show(known) for known in contexts], 5)}")
    cluster, user = contexts[name]["cluster"], contexts[name]["user"]
    if not (server := clusters.get(cluster, {}).get("server")):
        raise BerthError(f"{where} has no server for cluster {show(cluster)} of context {show(name)}")
    # kubectl would carry on as nobody. That is only meant over plain HTTP, as through `kubectl proxy`.
    if user and user not in users and not str(server).startswith("http://"):
        raise BerthError(f"{where} has no user {show(user)}, which context {show(name)} names")
    try:
        return Login(merged, name, config_base_path=None).context()
    except (BerthError, msgspec.ValidationError) as error:  # msgspec names the field and the types, never the value
        raise BerthError(f"context {show(name)}: {error}") from None


def _paths(kubeconfig: str | None) -> list[str]:
    if kubeconfig and os.path.exists(kubeconfig):
        return [kubeconfig]
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [path for path in map(os.path.expanduser, wanted.split(os.pathsep)) if os.path.exists(path)]
    if paths:
        return list(dict.fromkeys(paths))
    if kubeconfig:
        raise BerthError(f"cannot load kubeconfig {kubeconfig}: No such file or directory")
    raise BerthError(f"no cluster to read: there is no kubeconfig at {wanted}; set KUBECONFIG, or give --kubeconfig")


class _Merger(KubeConfigMerger):  # type: ignore[misc]
    """Merges as the package does, except that the first `current-context` wins, and not the last."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__("")  # it would split a path that holds a colon
        self.config_merged = ConfigNode("", {"current-context": "", "clusters": [], "users": [], "contexts": []})
        for path in paths:
            self.load_config(path)

    def load_config(self, path: str) -> None:
        config, merged = _read(path), self.config_merged.value
        merged["current-context"] = merged["current-context"] or config["current-context"]
        for key in ("clusters", "users", "contexts"):
            if twice := [name for name, times in Counter(entry["name"] for entry in config[key]).items() if times > 1]:
                raise BerthError(f"cannot load kubeconfig {path}: it defines {show(twice[0])} twice")
            self._merge(key, config[key], os.path.abspath(path))


class _Names(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = "default"


class _NamedEntry(msgspec.Struct):
    name: str = ""
    cluster: Obj = msgspec.field(default_factory=dict)
    user: Obj = msgspec.field(default_factory=dict)
    context: _Names = msgspec.field(default_factory=_Names)


class _File(msgspec.Struct, rename="kebab"):
    """The outline of a kubeconfig. The package checks none of it, and fails with whatever a wrong type causes."""

    kind: Literal["Config"] = "Config"
    current_context: str = ""
    clusters: tuple[_NamedEntry, ...] = ()
    users: tuple[_NamedEntry, ...] = ()
    contexts: tuple[_NamedEntry, ...] = ()


class _Loader(yaml.CSafeLoader):
    """To kubectl a null or an empty string is as good as absent, and a date is text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value not in (None, "")}


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _read(path: str) -> Obj:
    """Unlike the package's parser, this takes what kubectl takes: an empty file, a closing `---`, JSON with tabs."""
    try:
        with open(path, "rb") as stream:
            return dict(msgspec.to_builtins(msgspec.convert(next(yaml.load_all(stream, _Loader), None) or {}, _File)))
    except OSError as error:
        raise BerthError(f"cannot load kubeconfig {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise BerthError(f"cannot load kubeconfig {path}: {error}") from None
    except Exception as error:  # a bad tag raises whatever it happens to, and the parser's words quote the file
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise BerthError(f"cannot load kubeconfig {path}: it is not valid YAML{line}") from None
