"""Downloads one revision of a Git repository with `git fetch`, without checking it out."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from webhook.render.errors import RenderError
from webhook.render.fetching import tools
from webhook.render.fetching.charts import highest_version
from webhook.render.fetching.unpack import unpack
from webhook.render.limits import TimeLimit
from webhook.render.remote.addresses import Address

_RANGE = re.compile(r"[*^~<>=| ,]|\.[xX]\b").search
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,39}").fullmatch
# The repository's own attributes could hide files from the archive, or start a filter such as Git LFS.
_ATTRIBUTES = "* -export-ignore -export-subst -filter\n"


def download_tree(address: Address, target: str, scratch: str, time_limit: TimeLimit) -> None:
    """Git gets the user's settings, so its credential helpers and SSH keys work. Submodules are not fetched."""
    protocols = "https:ssh:http" if address.url.startswith("http://") else "https:ssh"
    settings = {"GIT_ALLOW_PROTOCOL": protocols, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    repository, archive = os.path.join(scratch, "git"), os.path.join(scratch, "tree.tar")

    def git(*arguments: str) -> str:
        # A header that is set for every address would go to whichever host a manifest names.
        command = ["git", f"--git-dir={repository}", "-c", "http.extraHeader=", "-c", "gc.auto=0", *arguments]
        return tools.run(command, settings, scratch, time_limit)

    git("init", "--quiet", "--bare", "--template=")
    os.makedirs(os.path.join(repository, "info"))
    Path(repository, "info", "attributes").write_text(_ATTRIBUTES)
    ref = address.version or "HEAD"
    if _RANGE(ref):
        tags = re.findall(r"refs/tags/(\S+)", git("ls-remote", "--tags", "--refs", "--", address.url))
        if not (tag := highest_version(tags, ref, scratch, time_limit)):
            raise RenderError("no tag is in this range")
        ref = f"refs/tags/{tag}"
    git("archive", "--format=tar", f"--output={archive}", _fetch(git, address.url, ref))
    unpack(archive, target, time_limit, is_chart=False)


def _fetch(git: Callable[..., str], url: str, ref: str) -> str:
    """Returns the name under which the revision can now be read."""
    if ":" in ref:
        raise RenderError("its version is malformed")
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    try:
        git(*fetch, "--depth=1", "--", url, ref)
    except RenderError as error:
        if "dumb http" in error.reason:  # a plain file server, which cannot cut the history short
            git(*fetch, "--", url, ref)
        elif _SHORT_COMMIT(ref):  # a server knows a commit only by its whole name
            git(*fetch, "--", url, "refs/heads/*:refs/heads/*")
            return ref
        else:
            raise
    return "FETCH_HEAD"
