"""Asks Git about commits, trees and blobs.

Only commands that read are run, and none of them looks into a file of the working tree. So no hook, filter or attribute
has any effect, and the index stays as it is.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

from webhook.errors import BerthError
from webhook.model.paths import printable, show

LINK, SUBMODULE = "120000", "160000"  # modes
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
# Git sets these for a hook, and they would point the commands for a submodule at its parent.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_DEEPEN = (
    "fetch the history with `git fetch --unshallow origin`, or check out with `fetch-depth: 0` on GitHub "
    "or `GIT_DEPTH: 0` on GitLab"
)


class TreeEntry(NamedTuple):
    mode: str
    id: str


class Git:
    def __init__(self, top: str) -> None:
        self.top = top

    def base_commit(self, revision: str) -> tuple[str, bool]:
        """Returns the commit from which the working tree has parted, and whether `revision` has moved on since."""
        is_shallow = self._output("rev-parse", "--is-shallow-repository").strip() == b"true"
        if not (commit := self.commit(revision)):
            raise BerthError(printable(f"--base {show(revision)}: {_why_unknown(revision, is_shallow)}"))
        heads = list(filter(None, map(self.commit, ("HEAD", "MERGE_HEAD"))))
        if not heads:
            return commit, False
        if common := self._run("merge-base", commit, *heads).stdout.decode().strip():
            return common, common != commit
        # A shallow clone hides the parents of its last commit, though the commit itself names them.
        if f"\nparent {commit}\n".encode() in self._output("cat-file", "commit", heads[0]).partition(b"\n\n")[0]:
            return commit, False
        if is_shallow:
            why = f"this clone is too shallow to tell where HEAD parted from it; {_DEEPEN}"
        else:
            why = "it has no history in common with HEAD; name the branch that this one is to be merged into"
        raise BerthError(printable(f"--base {show(revision)}: {why}"))

    def commit(self, revision: str) -> str:
        """Returns nothing if the repository has no such commit."""
        if not revision or revision.startswith(("-", "^")):
            return ""
        return self._run("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").stdout.decode().strip()

    def tree(self, commit: str) -> dict[str, TreeEntry]:
        """Lists every file. A name that Git itself would not check out is left out."""
        found = {}
        for row in filter(None, self._output("ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")):
            details, _, name = os.fsdecode(row).partition("\t")
            mode, _, id_ = details.split()
            if {"", ".", "..", ".git"}.isdisjoint(name.lower().split("/")):
                found[name] = TreeEntry(mode, id_)
        return found

    def working_names(self) -> tuple[list[str], set[str]]:
        """Returns the tracked and the untracked, and what a sparse checkout leaves out.

        A folder in which nothing is tracked stands for all that is in it.
        """
        listed = self._output("ls-files", "-z", "-t", "--cached", "--others", "--directory", "--no-empty-directory")
        rows = [os.fsdecode(row) for row in listed.split(b"\0") if row]
        absent = {row[2:] for row in rows if row[0] == "S" and not os.path.lexists(os.path.join(self.top, row[2:]))}
        return [row[2:].rstrip("/") for row in rows if row[2:] not in absent], absent

    def ignores(self, name: str) -> bool:
        return self._run("check-ignore", "--quiet", "--", f"./{name}").returncode == 0

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        """Yields them in order, as they are stored."""
        if not ids:
            return
        with tempfile.TemporaryFile() as output:
            self._run("cat-file", "--batch", given="".join(f"{id_}\n" for id_ in ids).encode(), output=output)
            output.seek(0)
            for _ in ids:
                header = output.readline().split()
                if len(header) != 3:
                    advice = "in a partial clone, `git diff REF > /dev/null` downloads them"
                    raise BerthError(f"--base: Git lacks the contents of files of that revision; {advice}")
                yield output.read(int(header[2]) + 1)[:-1]

    def _output(self, *arguments: str) -> bytes:
        done = self._run(*arguments)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
            raise BerthError(printable(f"--base: git {arguments[0]} failed: {said}"))
        return done.stdout

    def _run(
        self, *arguments: str, given: bytes = b"", output: IO[bytes] | int = subprocess.PIPE
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK} | _ENVIRONMENT
        try:
            return subprocess.run(
                ["git", *_SETTINGS, *arguments],
                cwd=self.top,
                env=environment,
                input=given,
                stdout=output,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise BerthError(f"--base needs git on PATH: {error.strerror}") from None


def _why_unknown(revision: str, is_shallow: bool) -> str:
    if not revision:
        return "it is empty; name a revision, such as origin/main"
    fetch = "`git fetch origin BRANCH:refs/remotes/origin/BRANCH`, and give origin/BRANCH"
    if is_shallow:
        return f"this clone is shallow, and lacks that revision; {_DEEPEN}. For another branch, also run {fetch}"
    return f"Git knows no such revision; check its spelling, or get it with {fetch}"
