"""A folder of certificate files."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from webhook.atomic import replace_files
from webhook.errors import BerthError
from webhook.tls import issue


def renew(folder: Path, hosts: Sequence[str], now: datetime) -> issue.Pair:
    """Write a new serving pair under the folder's CA, which is made if there is none."""
    issue.alternative_names(hosts)  # refuse a bad name before anything is written
    try:
        folder.mkdir(parents=True, exist_ok=True)
        leaf = issue.new_leaf(_authority(folder, now), hosts, now)
        replace_files({folder / "tls.key": leaf.key_pem, folder / "tls.crt": leaf.certificate_pem})
    except OSError as error:
        raise BerthError(f"cannot write certificates to {folder}: {error.strerror}") from None
    return leaf


def _authority(folder: Path, now: datetime) -> issue.Pair:
    certificate, key = folder / "ca.crt", folder / "ca.key"
    if not certificate.exists() and not key.exists():
        ca = issue.new_ca(now)
        replace_files({key: ca.key_pem, certificate: ca.certificate_pem})
        return ca
    # A new CA would void the caBundle of every registration, so it is never made in silence.
    advice = "restore it, or remove ca.crt and ca.key to start a new CA and register the webhook again"
    for path in (certificate, key):
        if not path.exists():
            raise BerthError(f"{path} is missing; {advice}")
    try:
        ca = issue.load_pair(certificate.read_bytes(), key.read_bytes())
    except ValueError as error:
        raise BerthError(f"cannot use the CA in {folder}: {error}; {advice}") from None
    if ca.certificate.not_valid_after_utc <= now:
        raise BerthError(f"{certificate} has expired; remove ca.crt and ca.key, and register the webhook again")
    return ca
