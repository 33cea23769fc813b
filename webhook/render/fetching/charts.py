"""Downloads a chart with `helm pull`, from a Helm repository or an OCI registry."""

import glob
import json
import os
import tempfile
from pathlib import Path
from threading import Lock

from webhook.manifests.reader import parse_documents, read_text
from webhook.manifests.source import ParseError
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.render.errors import RenderError
from webhook.render.fetching import tools
from webhook.render.fetching.unpack import unpack
from webhook.render.helm.chart import is_chart
from webhook.render.limits import TimeLimit
from webhook.render.remote.addresses import Address

_REPOSITORY = "repository"  # the name of the only one in each of our own settings
_CREDENTIALS = ("username", "password", "certFile", "keyFile", "caFile", "insecure_skip_tls_verify")
_DOWNGRADE = "plain-http"


class ChartDownloader:
    """Gives helm settings of our own for each repository, so that the user's stay as they are.

    Those settings have the user's credentials for that repository, never `pass_credentials_all`, and no plugin.
    """

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._locks: dict[str, Lock] = {}
        self._repositories: dict[str, dict[str, str] | RenderError] = {}

    def download(self, address: Address, target: str, scratch: str, time_limit: TimeLimit) -> None:
        flags = [f"--destination={scratch}", *(["--plain-http"] if address.plain_http else [])]
        if address.url.startswith("oci://"):
            chart, settings = address.url, _settings(scratch)
        else:
            chart, settings = f"{_REPOSITORY}/{address.name}", self._repository(address.url, time_limit)
        if address.version.startswith("sha256:"):
            chart += f"@{address.version}"
        elif address.version:
            flags.append(f"--version={address.version}")
        try:
            tools.run(["helm", "pull", *flags, "--", chart], settings, scratch, time_limit)
        except RenderError as error:
            if _DOWNGRADE in error.reason:
                raise RenderError("its repository is https, and points to a chart over plain http") from None
            raise RenderError(error.reason.partition(f" in {_REPOSITORY} index")[0]) from None
        archives = [path for path in glob.glob(os.path.join(glob.escape(scratch), "*")) if os.path.isfile(path)]
        if archives:
            unpack(archives[0], target, time_limit, is_chart=True)
        if not is_chart(target):
            raise RenderError("what came is no chart")

    def _repository(self, url: str, time_limit: TimeLimit) -> dict[str, str]:
        with self._locks.setdefault(url, Lock()):
            if url not in self._repositories:
                try:
                    self._repositories[url] = self._read_index(url, time_limit)
                except RenderError as error:
                    self._repositories[url] = error
        if isinstance(found := self._repositories[url], RenderError):
            raise found
        return found

    def _read_index(self, url: str, time_limit: TimeLimit) -> dict[str, str]:
        folder = tempfile.mkdtemp(dir=self._scratch)
        entry, settings = _entry_for(url, _users_repositories(folder, time_limit)), _settings(folder)
        Path(settings["HELM_REPOSITORY_CONFIG"]).write_text(json.dumps({"repositories": [entry]}))
        tools.run(["helm", "repo", "update"], settings, folder, time_limit)
        index = _index_file(settings)
        if not index.exists():  # Helm 3 ends well all the same
            raise RenderError("its repository's index.yaml cannot be read")
        if entry["url"].startswith("https://"):  # so that helm refuses a scheme that the manifest did not ask for
            index.write_bytes(index.read_bytes().replace(b"http://", f"{_DOWNGRADE}://".encode()))
        return settings


def highest_version(tags: list[str], wanted: str, scratch: str, time_limit: TimeLimit) -> str:
    """Returns the highest tag in a range, or nothing. Helm decides, since Flux and Argo CD use its library for this."""
    settings = _settings(scratch)
    entry = {"name": _REPOSITORY, "url": "https://unused.invalid"}
    Path(settings["HELM_REPOSITORY_CONFIG"]).write_text(json.dumps({"repositories": [entry]}))
    versions = [{"apiVersion": "v2", "name": "tags", "version": tag, "urls": ["unused"]} for tag in tags]
    _index_file(settings).write_text(json.dumps({"apiVersion": "v1", "entries": {"tags": versions}}))
    command = ["helm", "search", "repo", f"--version={wanted}", "--output=json"]
    return next((found["version"] for found in json.loads(tools.run(command, settings, scratch, time_limit))), "")


def _settings(folder: str) -> dict[str, str]:
    os.makedirs(home := os.path.join(folder, "helm"), exist_ok=True)
    settings = dict.fromkeys(("HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE"), home)
    plugins, repositories = os.path.join(home, "no-plugins"), os.path.join(home, "repositories.yaml")
    return settings | {"HELM_PLUGINS": plugins, "HELM_REPOSITORY_CONFIG": repositories, "HELM_DEBUG": "false"}


def _index_file(settings: dict[str, str]) -> Path:
    return Path(settings["HELM_REPOSITORY_CACHE"], f"{_REPOSITORY}-index.yaml")


def _users_repositories(scratch: str, time_limit: TimeLimit) -> list[Obj]:
    """Returns what the user has set up with `helm repo add`."""
    path = tools.run(["helm", "env", "HELM_REPOSITORY_CONFIG"], {}, scratch, time_limit).strip()
    try:
        documents = parse_documents(read_text(path), path) if os.path.isfile(path) else []
    except (OSError, ParseError):
        raise RenderError(f"{path} cannot be read") from None
    return [mapping(entry) for document in documents for entry in sequence(dig(document.obj, "repositories"))]


def _entry_for(url: str, known: list[Obj]) -> Obj:
    """Takes the credentials of the user's repository at this URL, or else of the nearest above it on the same host."""
    if url.startswith("@"):
        url = next((text(entry.get("url")) for entry in known if entry.get("name") == url[1:]), "").rstrip("/")
        if not url:
            raise RenderError("Helm has no repository of this name; add it with `helm repo add`")
    above = [entry for entry in known if "://" in (own := text(entry.get("url"))) and _is_under(url, own)]
    nearest = max(above, key=lambda entry: len(entry["url"]), default={})
    return {"name": _REPOSITORY, "url": url, **{key: nearest[key] for key in _CREDENTIALS if nearest.get(key)}}


def _is_under(url: str, other: str) -> bool:
    return f"{url}/".startswith(other.rstrip("/") + "/")
