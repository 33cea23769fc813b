"""Patterns for files, as --exclude and the policy's ignores use them."""

from fnmatch import fnmatchcase


def path_matches(path: str, pattern: str) -> bool:
    """A shell-style pattern for a file or for a folder above it, at any depth unless it starts with `./`."""
    anchored = pattern.startswith(("/", "./")) and not pattern.startswith(("/**/", "./**/"))
    path, pattern = _inside(path), _inside(pattern).removeprefix("**/")
    whole = f"{'' if anchored else '*'}/{pattern}/*"
    return bool(path) and any(fnmatchcase(f"/{path}/", one) for one in {whole, whole.replace("/**/", "/")})


def _inside(path: str) -> str:
    """Without the dots that lead to it, which `.*` must not match."""
    return "/".join(step for step in path.split("/") if step not in ("", ".", ".."))
