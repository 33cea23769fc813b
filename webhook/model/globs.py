"""Matches patterns for files, as --exclude and the policy's ignores use them."""

from fnmatch import fnmatchcase


def path_matches(path: str, pattern: str) -> bool:
    """Says whether a shell-style pattern matches a file or a folder above it.

    It matches at any depth unless it starts with `./`.
    """
    anchored = pattern.startswith(("/", "./")) and not pattern.startswith(("/**/", "./**/"))
    path, pattern = _inside(path), _inside(pattern).removeprefix("**/")
    whole = f"{'' if anchored else '*'}/{pattern}/*"
    return bool(path) and any(fnmatchcase(f"/{path}/", glob) for glob in {whole, whole.replace("/**/", "/")})


def _inside(path: str) -> str:
    """Drops the `.` and `..` steps of a path, which the pattern `.*` must not match."""
    return "/".join(step for step in path.split("/") if step not in ("", ".", ".."))
