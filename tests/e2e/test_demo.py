from tools.demo import drain, forecasts, monitor


def test_kubectl_is_warned_at_apply_and_at_a_relabel(plane, tmp_path, capsys):
    forecasts.play(plane, tmp_path)
    plane.reset()
    applied, relabelled = capsys.readouterr().out.split("\n# ")[1:]
    assert "Select pool=app instead of pool=apps." in applied
    assert "[harms-running-workload] metadata.labels: Deployment default/web" in relabelled


def test_the_drain_hangs_as_berth_says_and_ends_after_its_fix(plane, tmp_path, capsys):
    drain.play(plane, tmp_path)
    said, hung, fixed, ended = capsys.readouterr().out.split("\n# ")[1:]
    assert "3 nodes: 1 hangs, 2 drains" in said
    assert "would violate the pod's disruption budget" in hung
    assert "global timeout reached" in hung
    assert "1 node: 1 drains" in fixed
    assert " drained\n" in ended


def test_an_alert_fires_after_a_relabel_and_ends_when_the_label_is_back(plane, tmp_path, capsys):
    plane.reset()
    monitor.play(plane, tmp_path)
    _, told, fired, restored = capsys.readouterr().out.split("\n# ")[1:]
    assert 'berth_finding{kind="Deployment",name="web",namespace="default",rule="unschedulable"} 1' in told
    assert "Fix: Select pool=general instead of pool=app." in told
    assert "is firing: Deployment default/web" in fired
    assert "is resolved" in restored
