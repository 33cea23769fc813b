"""Keeps a user's credential current, and turns impersonation into headers."""

import re
import threading
import time
from urllib.parse import quote

from webhook.errors import BerthError
from webhook.kube.connection.context import Credential, Impersonation, LogIn
from webhook.model.paths import show


class Credentials:
    def __init__(self, log_in: LogIn) -> None:
        self._log_in = log_in
        self._lock = threading.Lock()  # a plugin may ask its user to log in, and must not ask twice
        self._current = Credential(expires=0)

    def current(self, timeout: float, *, refused: Credential | None = None) -> Credential:
        """Returns a credential, or raises BerthError. Pass the one that drew a 401 as `refused` to seek another."""
        if not self._lock.acquire(timeout=timeout):
            raise BerthError("its credentials are still being renewed")
        try:
            if time.time() >= self._current.expires or refused == self._current:
                self._current = _checked(self._log_in(timeout, refused is not None))
            return self._current
        finally:
            self._lock.release()


def _checked(credential: Credential) -> Credential:
    """Trims the token, and refuses one that cannot be a header. http.client would refuse it too, and quote it."""
    if not credential.authorization:
        return credential
    scheme, _, token = credential.authorization.partition(" ")
    if not token.strip():
        raise BerthError("its token is empty")
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise BerthError("its token has a line break or a character that is not ASCII")
    return credential._replace(authorization=f"{scheme} {token.strip()}")


def impersonation_headers(user: Impersonation) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    elif headers:
        raise BerthError("its user has as-groups, as-uid or as-user-extra, which need `as` too")
    for _, value in headers:
        if not value.isprintable():
            raise BerthError(f"cannot act as {show(value)}, which has a control character")
    # The API server reads UTF-8, and http.client writes Latin-1.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]
