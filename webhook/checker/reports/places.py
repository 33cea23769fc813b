"""The paths that code hosts are given. They refuse an entry that has none."""

from webhook.checker.results import Finding
from webhook.manifests import files
from webhook.manifests.reader import STDIN_NAME


def repository_path(file: str) -> str:
    return "stdin" if file == STDIN_NAME else files.relative(file)


def path_of(finding: Finding) -> str:
    """An object of a live cluster has no file, so it gets a path made of its names."""
    stored_at = "/".join(filter(None, ("cluster", finding.namespace, finding.kind, finding.name)))
    return repository_path(finding.file or stored_at)
