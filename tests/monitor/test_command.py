import signal
import socket

import pytest

from tests.support.process import free_port
from webhook.cli.main import main

MISTAKES = {
    "--interval nan": "number of seconds",
    "--bind 9090": "HOST:PORT",
    "--policy absent.yaml": "absent.yaml",
    "--bind 127.0.0.1:{taken}": "cannot listen on",
}


@pytest.mark.parametrize(("flags", "cause"), MISTAKES.items())
def test_a_mistake_is_named_before_the_cluster_is_asked(tmp_path, capsys, monkeypatch, flags, cause):
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    port, kubeconfig = free_port(), tmp_path / "kubeconfig"
    kubeconfig.write_text(
        f"{{clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{port}'}}}}], "
        "contexts: [{name: c, context: {cluster: c}}], current-context: c}"
    )
    with socket.create_server(("127.0.0.1", port)):
        try:
            status = main(["monitor", f"--kubeconfig={kubeconfig}", *flags.format(taken=port).split()])
        except SystemExit as exit_:
            status = exit_.code
    assert (status, cause in capsys.readouterr().err) == (2, True)
