import stat
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from tests.support.process import berth
from webhook.errors import BerthError
from webhook.tls import issue
from webhook.tls.rotation import Wanted, advance

START = datetime(2030, 1, 1, tzinfo=UTC)
HOST = "berth.berth-system.svc"
WANTED = Wanted([HOST], timedelta(days=90), timedelta(days=20))


def verify(bundle, leaf, now, host=HOST):
    store = Store(x509.load_pem_x509_certificates(bundle))
    verifier = PolicyBuilder().store(store).time(now).build_server_verifier(x509.DNSName(host))
    return verifier.verify(x509.load_pem_x509_certificate(leaf), [])[-1]


def test_certs_renews_the_pair_under_the_same_ca(tmp_path):
    assert berth("certs", "--dir", tmp_path, "--host", "localhost", "127.0.0.1").returncode == 0
    ca, leaf = (tmp_path / "ca.crt").read_bytes(), (tmp_path / "tls.crt").read_bytes()
    assert berth("certs", "--dir", tmp_path, "--host", "other").returncode == 0
    assert (tmp_path / "ca.crt").read_bytes() == ca
    assert verify(ca, leaf, datetime.now(UTC), "localhost")
    assert verify(ca, (tmp_path / "tls.crt").read_bytes(), datetime.now(UTC), "other")
    assert {stat.S_IMODE(key.stat().st_mode) for key in tmp_path.glob("*.key")} == {0o600}


def test_certs_never_replaces_a_ca_in_silence(tmp_path):
    berth("certs", "--dir", tmp_path, "--host", "a")
    (tmp_path / "ca.key").unlink()
    done = berth("certs", "--dir", tmp_path, "--host", "a")
    assert (done.returncode, "ca.key is missing" in done.stderr) == (2, True)


def test_certs_refuses_a_url_before_it_writes(tmp_path):
    done = berth("certs", "--dir", tmp_path, "--host", "https://a:1")
    assert (done.returncode, "no scheme or port" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_through_a_year_a_lagging_replica_and_a_lagging_bundle_always_verify():
    data, signers = advance({}, WANTED, START, bundle_injected=False), set()
    for step in range(1, 365 * 2):
        now = START + timedelta(hours=12 * step)
        before, data = data, advance(data, WANTED, now, bundle_injected=True)
        verify(data["ca.crt"], before["tls.crt"], now)
        signers.add(verify(before["ca.crt"], data["tls.crt"], now).subject)
        assert advance(data, WANTED, now, bundle_injected=True).get("tls.crt") == data["tls.crt"]
        assert data["ca.crt"].count(b"BEGIN") <= 2
    assert len(signers) == 7  # one CA every 60 days


def test_the_next_ca_never_signs_before_it_is_injected():
    first = data = advance({}, WANTED, START, bundle_injected=True)
    for day in range(60, 89):
        data = advance(data, WANTED, START + timedelta(days=day), bundle_injected=False)
    assert data["ca.key"] == first["ca.key"]
    assert "next-ca.key" in data


def test_after_a_long_sleep_all_is_made_anew():
    later = START + timedelta(days=1000)
    data = advance(advance({}, WANTED, START, bundle_injected=True), WANTED, later, bundle_injected=True)
    assert verify(data["ca.crt"], data["tls.crt"], later)


def test_a_released_secret_opens_whole_and_unchanged():
    """The keys of release 0.1, spelt out. A sample is not committed, since it would hold private keys."""
    ca, following = issue.new_ca(START - timedelta(days=61), WANTED.ca_lifetime), issue.new_ca(START)
    leaf = issue.new_leaf(ca, [HOST], START)
    stored = {
        "ca.crt": ca.certificate_pem + following.certificate_pem,
        "ca.key": ca.key_pem,
        "tls.crt": leaf.certificate_pem,
        "tls.key": leaf.key_pem,
        "next-ca.key": following.key_pem,
        "next-ca.trusted": b"1893456000",
        "somebody-elses": b"kept",
    }
    assert advance(stored, WANTED, START, bundle_injected=True) == stored
    later = advance(stored, WANTED, START + timedelta(minutes=10), bundle_injected=True)
    assert (later["ca.key"], later["somebody-elses"]) == (following.key_pem, b"kept")


def test_a_new_host_renews_the_leaf():
    data = advance({}, WANTED, START, bundle_injected=True)
    data = advance(data, WANTED._replace(hosts=["moved"]), START, bundle_injected=True)
    assert verify(data["ca.crt"], data["tls.crt"], START, "moved")


def test_somebody_elses_secret_is_not_overwritten():
    with pytest.raises(BerthError, match="will not overwrite"):
        advance({"tls.crt": b"theirs", "tls.key": b"theirs"}, WANTED, START, bundle_injected=True)
