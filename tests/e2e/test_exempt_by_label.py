"""An exemption's `namespaceSelector`, in the shipped install and under its own ServiceAccount."""

import re

from tests.support.installed import Install
from tests.support.objects import namespace, pod
from tests.support.process import until
from tests.support.traffic import HARMFUL, serving

RULE = "anti-affinity-all-namespaces"
POLICY = f"exemptions: [{{namespaceSelector: {{matchLabels: {{tier: batch}}}}, rules: [{RULE}], reason: own nodes}}]"
FENCE = HARMFUL["spec"]["affinity"]


def test_a_label_exempts_at_once_and_also_while_berth_is_down(plane, tmp_path):
    def create(where, **spec):
        return plane.post(pod(namespace=where, affinity=FENCE, **spec), dry_run=True)

    def counted(outcome):
        found = re.search(rf'outcome="{outcome}",rule="{RULE}"}} (\d+)', replica.get("/metrics").decode())
        return int(found[1]) if found else 0

    (tmp_path / "policy.yaml").write_text(POLICY)
    with Install(plane, tmp_path, "--policy", tmp_path / "policy.yaml") as install:
        (replica,) = install.scale_up(1)
        serving(plane)
        denied_before = counted("denied")
        for number in range(20):
            made = plane.create(namespace(f"batch-{number}", {"tier": "batch"}))
            assert create(f"batch-{number}").ok
            plane.patch(made, {"metadata": {"labels": {"tier": "web"}}})
            assert f"[{RULE}]" in create(f"batch-{number}").text
        assert (counted("exempt"), counted("denied") - denied_before) == (20, 20)  # each was judged once

        plane.create(namespace("batch", {"tier": "batch"}))
        contradiction = {"nodeSelector": {"kubernetes.io/arch": "x86_64"}}
        assert "x86_64" in create("batch", **contradiction).headers["Warning"]  # the other rules still hold there
        assert "forbidden" not in replica.process.log.read_text()

        install.retire(replica)
        until(lambda: "failed calling webhook" in create("batch-0").text, "berth to be down")
        assert create("batch").ok
