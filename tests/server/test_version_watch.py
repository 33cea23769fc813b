"""The webhook follows its API server's version through an outage and an upgrade."""

import json
import queue
from types import SimpleNamespace

from tests.support.process import until
from webhook.errors import BerthError
from webhook.model.versions import Version
from webhook.server import version_watch
from webhook.server.service import Service
from webhook.server.settings import Settings


def test_each_new_version_is_adopted_and_one_that_is_too_new_is_logged(monkeypatch, capfd, tmp_path):
    answers = queue.Queue()

    def get(path):
        assert path == "/version"
        if (answer := answers.get()) is None:
            raise BerthError("connection refused")
        return {"gitVersion": answer}

    def adopted(version):
        service.tick()
        return service.policy.scheduling.kubernetes_version == version

    monkeypatch.setattr(version_watch, "_INTERVAL", 0)
    monkeypatch.setattr(version_watch, "_RETRY", 0)
    (tmp_path / "policy.yaml").write_text("scheduling: {warnAtAdmission: false}")
    service = Service(Settings(policy=str(tmp_path / "policy.yaml")))
    service.state = SimpleNamespace(api=SimpleNamespace(get=get), ages=dict)
    service.start()
    for written, version in (("v1.33.4", Version(33, 4)), ("v1.38.0-gke.1", Version(38, 0))):
        answers.put(None)
        answers.put(written)
        until(lambda version=version: adopted(version), written, 5)
    (event,) = map(json.loads, capfd.readouterr().err.splitlines())
    assert event["effect"].startswith("Kubernetes 1.38.0 is treated as 1.37")
