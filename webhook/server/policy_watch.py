"""The policy file as a worker follows it: nothing that the file holds may cost the server its last good policy."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webhook import log, policy_file
from webhook.atomic import replace_files
from webhook.errors import BerthError
from webhook.policy import Policy
from webhook.policy.schema import PolicyError
from webhook.server import metrics

CPU_SECONDS = 10.0  # a policy that fills a ConfigMap takes half of this; gunicorn ends a worker that is silent for 30


class PolicyWatch:
    def __init__(self, path: str, last_good: Path | None) -> None:
        """Starts from the copy in `last_good`, if an earlier worker left one. Raises BerthError for a bad policy."""
        self._path, self._copy = path, last_good and last_good / "policy.yaml"
        inherited = self._copy is not None and self._copy.exists()
        data = policy_file.read_bytes(str(self._copy) if inherited else path)
        self.first = policy_file.policy_from(data, path) if inherited else self._parse(data)
        self._seen: bytes | str = data  # the file's contents, or why it could not be read
        self._glimpsed: bytes | str = data

    def changed(self) -> Policy | None:
        """The new policy, if the file has changed and is good."""
        try:
            found: bytes | str = policy_file.read_bytes(self._path)
        except BerthError as error:
            found = str(error)
        # Wait to see it twice: a half-written file can be a valid policy that lacks its exemptions.
        settled, self._glimpsed = found == self._glimpsed, found
        if not settled or found == self._seen:
            return None
        self._seen = found
        try:
            if isinstance(found, str):
                raise BerthError(found)
            return self._parse(found)
        except BerthError as error:
            metrics.RELOAD_ERRORS.labels("policy").inc()
            log.event("error", "policy not reloaded; the last good one stays in use", error=str(error))
            return None

    def _parse(self, data: bytes) -> Policy:
        with _time_limit():
            policy = policy_file.policy_from(data, self._path)
        if self._copy:
            try:
                replace_files({self._copy: data})
            except OSError as error:
                log.event("error", "no copy of the policy kept for the next worker", error=str(error))
        return policy


@contextmanager
def _time_limit() -> Iterator[None]:
    """A regular expression in the policy can backtrack for ever."""

    def give_up(*_: object) -> None:
        raise PolicyError(f"still not read after {CPU_SECONDS:g} s; look for a regular expression that backtracks")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
