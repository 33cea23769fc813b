"""The TLS context for the pair on disk, reloaded when the files change."""

import ssl
from pathlib import Path

from cryptography import x509

from webhook.atomic import replace_files
from webhook.errors import BerthError

_MAX_BYTES = 1 << 20  # what a Secret holds


class ServingPair:
    def __init__(self, certificate: str, key: str, client_ca: str | None = None, last_good: Path | None = None) -> None:
        """A pair that `keep_copy` has left in the folder `last_good` is served until `refresh` loads another."""
        self._paths = [path for path in (certificate, key, client_ca) if path]
        self._seen: list[bytes] | None = None
        self.context: ssl.SSLContext | None = None  # always the last good one
        self.expires = 0.0
        # The pair's copy is one file, so that it is replaced in one step.
        self._copies = last_good and (last_good / "pair.key", last_good / "client-ca.crt")
        if self._copies and self._copies[0].exists():
            pair, ca = map(str, self._copies)
            self._load(pair, pair, ca if client_ca else None)

    def refresh(self) -> bool:
        """Whether a new pair was loaded. Raises BerthError once for each bad state of the files."""
        # Contents, not times: a Secret volume swaps a symlink, and a copy may keep its time.
        contents = self._contents()
        if contents == self._seen:
            return False
        self._seen = contents
        try:
            self._load(*self._paths)
        except (OSError, ValueError, x509.InvalidVersion) as error:
            missing = [path for path, data in zip(self._paths, contents, strict=True) if not data]
            cause = f"{missing[0]} is missing, empty or unreadable" if missing else str(error)
            raise BerthError(f"cannot load the certificate {self._paths[0]} with its key: {cause}") from None
        return True

    def keep_copy(self) -> None:
        """Call when `refresh` has loaded a pair. Raises OSError."""
        contents = self._contents()
        if self._copies and contents == self._seen:  # else OpenSSL may have read other bytes than these
            certificate, key, *client_ca = contents
            replace_files({self._copies[1]: b"".join(client_ca), self._copies[0]: certificate + b"\n" + key})

    def _load(self, certificate: str, key: str, client_ca: str | None = None) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.load_cert_chain(certificate, key, password=b"")
        if client_ca:
            # Optional, since a kubelet's probes have no certificate. The admission routes insist on one.
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_OPTIONAL
        self.expires = x509.load_pem_x509_certificates(_read(certificate))[0].not_valid_after_utc.timestamp()
        self.context = context

    def _contents(self) -> list[bytes]:
        return [_read(path) for path in self._paths]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_MAX_BYTES)
    except OSError:
        return b""
