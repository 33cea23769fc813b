"""Runs helm and git with the user's own settings and credentials."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from webhook.render import limits, programs
from webhook.render.errors import RenderError
from webhook.render.limits import TimeLimit

# A Git hook sets these, and they would turn git to the user's own repository.
_OF_ANOTHER_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *("GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_NAMESPACE"),
)


def run(arguments: Sequence[str], settings: Mapping[str, str], scratch: str, time_limit: TimeLimit) -> str:
    """Returns the program's output. Raises RenderError with what it said, less anything that may be a credential."""
    if not (program := shutil.which(arguments[0])):
        raise RenderError(f"{arguments[0]} must be on PATH")
    environment = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    environment |= {"KUBECONFIG": os.devnull, "TMPDIR": scratch, **settings}
    try:
        return programs.run([program, *arguments[1:]], environment, scratch, time_limit, largest_file=limits.DOWNLOAD)
    except programs.ProgramError as error:
        rows = [row.strip() for row in f"{error.output}\n{error}".splitlines()]
        causes = [row for row in rows if re.match(r"(?i)error|fatal|failed|ssh:|Get ", row)] or rows[-1:]
        raise RenderError(without_tokens(causes[0].removeprefix("Error: ").removeprefix("fatal: "))) from None


def without_tokens(message: str) -> str:
    """Drops the user and the query from every address in a message."""
    return re.sub(r"""(://[^\s"'?]*)\?[^\s"']*""", r"\1", re.sub(r"(?<=//)[^/\s]*@", "", message))
