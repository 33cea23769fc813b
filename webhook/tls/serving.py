"""The TLS context for the pair on disk, reloaded when the files change."""

import ssl
from pathlib import Path

from cryptography import x509

from webhook.errors import BerthError


class ServingPair:
    def __init__(self, certificate: str, key: str, client_ca: str | None = None) -> None:
        self._paths = [path for path in (certificate, key, client_ca) if path]
        self._seen: list[bytes] | None = None
        self.context: ssl.SSLContext | None = None  # always the last good one
        self.expires = 0.0

    def refresh(self) -> bool:
        """Whether a new pair was loaded. Raises BerthError once for each bad state of the files."""
        # Contents, not times: a Secret volume swaps a symlink, and a copy may keep its time.
        contents = [_read(path) for path in self._paths]
        if contents == self._seen:
            return False
        self._seen = contents
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.minimum_version = ssl.TLSVersion.TLSv1_2
            context.load_cert_chain(self._paths[0], self._paths[1], password=b"")
            if self._paths[2:]:
                # Optional, since a kubelet's probes have no certificate. The admission routes insist on one.
                context.load_verify_locations(self._paths[2])
                context.verify_mode = ssl.CERT_OPTIONAL
            expires = x509.load_pem_x509_certificates(contents[0])[0].not_valid_after_utc.timestamp()
        except (OSError, ValueError) as error:
            missing = [path for path, data in zip(self._paths, contents, strict=True) if not data]
            cause = f"{missing[0]} is missing, empty or unreadable" if missing else str(error)
            raise BerthError(f"cannot load the certificate {self._paths[0]} with its key: {cause}") from None
        self.context, self.expires = context, expires
        return True


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
