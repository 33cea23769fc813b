import socket
import time
from contextlib import ExitStack

import pytest

from webhook.clouds import providers
from webhook.clouds.base import Answer, Failure
from webhook.clouds.lookup import LookupLimits, Lookups


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Stop any attempt to reach another host before it is made, and fail the test."""
    strays, resolve = [], socket.getaddrinfo

    def guarded(host, *args, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise OSError(f"{host} is not loopback")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    yield
    assert not strays


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start a cloud's server, and point the SDK's environment at it."""
    with ExitStack() as stack:

        def started(kind):
            server = stack.enter_context(kind(tmp_path))
            for name, value in server.env().items():
                monkeypatch.setenv(name, value)
            return server

        yield started


@pytest.fixture
def finder():
    """A function from a disk's id to its Answer, its Failure, or None where the cloud is not asked."""

    def make(server, config=None):
        cloud = providers.load(server.provider, server.config_file(config))

        def find(disk, *zones, seconds=60, **bounds) -> Answer | Failure | None:
            try:
                query = cloud.query(disk, zones)
            except Failure as failure:
                return failure
            lookups = Lookups(cloud, lambda *_: None, LookupLimits(backoff=0.001, patience=60, **bounds))
            return query and lookups.find(query, time.monotonic() + seconds)

        return find

    return make
