"""What a reader who did not run the command must know of how the page was made."""

from collections.abc import Iterator
from datetime import UTC, datetime

from webhook.cli.views.basis import Basis
from webhook.model.paths import listed

_OBJECTS = 12


def assumed(basis: Basis) -> Iterator[str]:
    if basis.files:
        files = listed(list(basis.files), _OBJECTS)
        yield f"These are taken as applied (-f {files}): {listed(list(basis.applied), _OBJECTS)}."
    if basis.policy_file:
        yield f"The policy is {basis.policy_file}."
    if basis.version:
        yield f"Kubernetes {basis.version} is followed, whatever the cluster runs."
    if basis.age and basis.age.is_too_old:
        yield f"Out of date: {basis.age.why_unchecked}."
    yield from basis.caveats


def age_words(basis: Basis, read_at: str) -> str:
    if basis.is_live:
        return f"read live at {read_at}" if read_at else "read live"
    if basis.age is None:
        return "snapshot of unknown age"
    # The page may be read much later, so it says from when the age is counted.
    return f"Page made on {datetime.now(UTC):%Y-%m-%d}. {basis.age.sentence}"
