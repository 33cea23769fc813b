"""The next step in the life of the certificate Secret. Pure: the time is an argument.

A CA is replaced in three steps, so that the API server trusts every replica at every moment: the next CA joins the
bundle; once the bundle has been in the webhook configurations for a while, it signs; the old one leaves on expiry.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from webhook.errors import BerthError
from webhook.tls import issue

BUNDLE, CA_KEY, CERTIFICATE, KEY = "ca.crt", "ca.key", "tls.crt", "tls.key"
NEXT_KEY, NEXT_TRUSTED = "next-ca.key", "next-ca.trusted"  # only during a change of CA

Data = dict[str, bytes]


class Wanted(NamedTuple):
    hosts: Sequence[str]
    ca_lifetime: timedelta
    leaf_lifetime: timedelta

    @property
    def settle(self) -> timedelta:
        """How long every API server gets to see a new bundle."""
        return min(timedelta(minutes=10), self.ca_lifetime / 15)


def advance(stored: Mapping[str, bytes], wanted: Wanted, now: datetime, *, bundle_injected: bool) -> Data:
    """What the Secret should hold now; equal to `stored` when nothing is due. Unknown keys are kept."""
    data = dict(stored)
    ca = _load(data, CA_KEY) if any(data.values()) else None
    following = _load(data, NEXT_KEY) if NEXT_KEY in data else None
    if ca is None or ca.certificate.not_valid_after_utc <= now:
        # Nothing can be trusting it, so there is nothing to wait for.
        usable = following and following.certificate.not_valid_after_utc > now
        ca = _promote(data, following if following and usable else _join(data, wanted, now))
    elif following is None:
        if _due(ca.certificate, now):
            data[NEXT_KEY] = _join(data, wanted, now).key_pem
    elif not bundle_injected:
        data.pop(NEXT_TRUSTED, None)
    elif now - _trusted_since(data, now) >= wanted.settle:
        ca = _promote(data, following)
    bundle = x509.load_pem_x509_certificates(data[BUNDLE])
    data[BUNDLE] = b"".join(c.public_bytes(Encoding.PEM) for c in bundle if c.not_valid_after_utc > now)
    if not _leaf_serves(data, ca, wanted, now):
        leaf = issue.new_leaf(ca, wanted.hosts, now, wanted.leaf_lifetime)
        data.update({CERTIFICATE: leaf.certificate_pem, KEY: leaf.key_pem})
    return data


def _load(data: Data, key: str) -> issue.Pair:
    try:
        return issue.load_pair(data.get(BUNDLE, b""), data.get(key, b""))
    except ValueError as error:
        raise BerthError(
            f"it holds no usable {key} for {BUNDLE} ({error}). berth will not overwrite it; delete it to start anew"
        ) from None


def _join(data: Data, wanted: Wanted, now: datetime) -> issue.Pair:
    ca = issue.new_ca(now, wanted.ca_lifetime)
    data[BUNDLE] = data.get(BUNDLE, b"") + ca.certificate_pem
    return ca


def _promote(data: Data, ca: issue.Pair) -> issue.Pair:
    data[CA_KEY] = ca.key_pem
    data.pop(NEXT_KEY, None)
    data.pop(NEXT_TRUSTED, None)
    return ca


def _trusted_since(data: Data, now: datetime) -> datetime:
    if not data.get(NEXT_TRUSTED, b"").isdigit():
        data[NEXT_TRUSTED] = b"%d" % now.timestamp()
    return datetime.fromtimestamp(int(data[NEXT_TRUSTED]), now.tzinfo)


def _due(certificate: x509.Certificate, now: datetime) -> bool:
    """In the last third of its life."""
    end = certificate.not_valid_after_utc
    return now >= end - (end - certificate.not_valid_before_utc - issue.BACKDATE) / 3


def _leaf_serves(data: Data, ca: issue.Pair, wanted: Wanted, now: datetime) -> bool:
    try:
        leaf = issue.load_pair(data.get(CERTIFICATE, b""), data.get(KEY, b"")).certificate
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return False
    renewable = leaf.not_valid_after_utc < ca.certificate.not_valid_after_utc  # no leaf outlives its CA
    covers = set(issue.alternative_names(wanted.hosts)) <= set(names)
    return covers and leaf.issuer == ca.certificate.subject and not (renewable and _due(leaf, now))
