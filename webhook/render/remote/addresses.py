"""Names a chart, a Git tree or a file that is elsewhere, in one way whichever tool refers to it."""

import re
from typing import Literal, NamedTuple
from urllib.parse import parse_qs

_SCP = re.compile(r"\w[\w.-]*@\w[\w.-]*:")  # as in git@host:org/repo
_SCHEMES = {"chart": ("https://", "http://", "oci://"), "git": ("https://", "http://", "ssh://")}
_EXACT = re.compile(r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]*)?|[0-9a-f]{40}|sha256:[0-9a-f]{64}").fullmatch
_VERSION_IN_URL = re.compile(r"/v?\d+\.\d+\.\d+[\w.+-]*/").search
_IS_ADDRESS = re.compile(r"[\w+]+://|git::|[\w-]+@|github\.com[/:]", re.IGNORECASE).match


class Address(NamedTuple):
    """`version` is as the manifest writes it: a chart's version, range or digest, or a Git branch, tag or commit."""

    kind: Literal["chart", "git", "file"]
    url: str
    name: str = ""  # of a chart in a Helm repository
    version: str = ""
    plain_http: bool = False  # for an OCI registry, whose address cannot say so

    def __str__(self) -> str:
        url = without_credentials(self.url)
        return "/".join(filter(None, (url, self.name))) + (f"@{self.version}" if self.version else "")

    @property
    def is_pinned(self) -> bool:
        """Says whether it is meant to give the same contents every time, so that it need be fetched only once."""
        return bool(_VERSION_IN_URL(self.url) if self.kind == "file" else _EXACT(self.version))

    @property
    def has_variable(self) -> bool:
        return any("${" in part or "{{" in part for part in (self.url, self.name, self.version))

    @property
    def refusal(self) -> str:
        """Says why it is never fetched. Returns nothing if it may be."""
        is_alias = self.kind == "chart" and self.url.startswith("@")  # of a repository in the user's Helm settings
        is_ssh = self.kind == "git" and _SCP.match(self.url)
        if not (is_alias or is_ssh or self.url.startswith(_SCHEMES.get(self.kind, ("https://", "http://")))):
            return "berth fetches only from https, http, oci and ssh addresses"
        if not re.fullmatch(r"[!-~]+", self.url) or not re.fullmatch(r"(?:\w[\w./-]*)?", self.name):
            return "its address is malformed"
        return "" if re.fullmatch(r"(?![-+])[ -~]*", self.version) else "its version is malformed"

    @property
    def advice(self) -> str:
        """Tells a user what to do when it is not in the cache."""
        if self.has_variable:
            return "its address holds a variable with no known value"
        return self.refusal or "`berth fetch` downloads it"


def chart_address(repository: str, name: str, version: str, *, plain_http: bool = False) -> Address:
    repository = re.sub("^alias:", "@", repository.strip().rstrip("/"))
    version = "" if version.strip() == "*" else version.strip()
    if repository.startswith("oci://"):
        return Address("chart", "/".join(filter(None, (repository, name))), "", version, plain_http)
    return Address("chart", repository, name, version)


def git_address(url: str, ref: str) -> Address:
    return Address("git", url.strip().rstrip("/"), "", "" if ref == "HEAD" else ref)


def is_address(text: str) -> bool:
    return _IS_ADDRESS(text) is not None


def without_credentials(url: str) -> str:
    """Drops the user and the query, either of which may hold a token."""
    return re.sub(r"(?<=//)[^/]*@", "", url).partition("?")[0]


def kustomize_addresses(text: str) -> list[tuple[Address, str]]:
    """Returns what an entry of `resources` may stand for, the likeliest first, each with a path inside it.

    The parts of a Git address are found as in Kustomize's api/internal/git/repospec.go.
    """
    written, _, query = text.removeprefix("git::").partition("?")
    file = [(Address("file", text), "")] if text.startswith(("https://", "http://")) else []
    if file and written.endswith((".yaml", ".yml", ".json")):
        return file
    start = re.match(r"(?i)(?:https?://)?github\.com[/:]|\w+://[^/]*/|[\w-]+@[^/:]*[/:]", written)
    if start is None:
        return [(git_address(written, ""), "")]
    host, rest = start[0], written[start.end() :]
    if re.match(r"(?i)(?:https?://)?github\.com", host):
        host = "https://github.com/"
    elif "://" not in host:
        host = host[:-1] + ":"
    for pattern in (r"(.*?_git/[^/]*)/?(.*)", r"(.*?)//(.*)", r"(.*?\.git)/?(.*)", r"([^/]*/[^/]*)/?(.*)", r"(.*)()"):
        if parts := re.match(pattern, rest):
            break
    assert parts
    options = parse_qs(query)
    ref = (options.get("ref") or options.get("version") or [""])[0]
    return [(git_address(host + parts[1], ref), parts[2].strip("/")), *file]
