"""Patterns for files, as --exclude and the policy's ignores use them."""

from fnmatch import fnmatchcase


def path_matches(path: str, pattern: str) -> bool:
    """A shell-style pattern for a file or for a folder above it, at any depth unless it starts with `/` or `./`."""
    anchored = pattern.startswith(("/", "./"))
    pattern = pattern.removeprefix("./").strip("/").replace("/**/", "/*")
    while pattern.startswith("**/"):
        pattern, anchored = pattern[3:], False
    return fnmatchcase(f"/{path.lstrip('/')}/", f"{'' if anchored else '*'}/{pattern}/*")
