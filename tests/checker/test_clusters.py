"""The policy's `clusters`, what is placed together, and what a baseline excuses."""

import json
import shutil

import pytest

from tests.support.explaining import budget, deployed, karpenter, quota, wants
from tests.support.generated import named
from tests.support.objects import deployment, expr, node, repels
from tests.support.process import ROOT
from tests.support.rendering import application, chart, flux_kustomization, helm_release, passing_on, workload
from tests.support.repository import APP, PROD, app, commit, snapshot, told
from webhook import api
from webhook.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE
from webhook.policy import parse_policy
from webhook.policy.schema import PolicyError

HARMS = "harms-running-workload"
STAGING = {"name": "staging", "snapshot": "clusters/staging.json", "paths": ["staging"]}


def check(folder, *arguments, clusters=(PROD,)):
    folder.write("policy.yaml", {"clusters": list(clusters)})
    return folder.report("check", *(arguments or ["."]), "--policy", "policy.yaml")[1]


def both(prod, staging):
    return [{**PROD, "paths": prod}, {**STAGING, "paths": staging}]


@pytest.fixture
def shop(folder):
    folder.write_all({"clusters/prod.json": snapshot(), "clusters/staging.json": snapshot(nodes=1)})
    return folder


@pytest.mark.slow
def test_two_apps_take_room_from_each_other_and_other_environments_are_not_held_against_the_cluster(shop):
    shop.write_all({**app("orders", 9), **app("search", 9)})
    report = check(shop)
    assert (told(report), report["unchecked"]) == ([("no-room", "search", "prod")], [])
    assert "4 of 9 fit now" in report["findings"][0]["message"]
    assert "overlay apps/orders/overlays/dev" in report["notes"][0]
    assert [finding.cluster for finding in api.check(".", policy="policy.yaml")] == ["prod"]

    for part in (check(shop, "apps/search"), check(shop, ".", "--exclude", "orders")):
        assert (part["findings"], "also gets apps/orders/overlays/prod/" in part["notes"][-1]) == ([], True)

    overlays = [f"apps/{name}/overlays/prod" for name in ("orders", "search")]
    _, report = shop.report("check", *overlays, "--cluster", "clusters/prod.json")
    assert (told(report), report["notes"]) == ([("no-room", "search", "")], [])


def test_only_what_gives_one_object_different_specs_is_an_alternative(shop):
    def sized(name, replicas):
        return deployment(name, replicas=replicas, **wants(cpu="1"))

    shop.write_all({"a/db.json": sized("db", 4), "b/db.json": sized("db", 4)})
    shop.write_all({"small/api.json": sized("api", 7), "large/api.json": sized("api", 10)})
    _, report = shop.report("check", "a", "b", "small", "large", "--cluster", "clusters/prod.json")
    assert [(f["file"], f["message"][:15]) for f in report["findings"]] == [("large/api.json", "9 of 10 fit now")]
    assert report["notes"] == [
        "These were treated as alternatives, since they give Deployment/api different specs: "
        "the files in large, the files in small. None took room from another."
    ]


@pytest.mark.slow
def test_the_quota_of_an_alternative_is_held_against_what_is_always_applied(shop):
    for name, cpu in (("large", "9"), ("small", "2")):
        shop.write_all({f"{name}/kustomization.yaml": "resources: [q.json]", f"{name}/q.json": quota({"cpu": cpu})})
    shop.write("db.json", deployment("db", replicas=4, **wants(cpu="1")))
    (finding,) = shop.report("check", ".", "--cluster", "clusters/prod.json")[1]["findings"]
    assert (finding["name"], finding["message"].startswith("if overlay small is applied too, 2 of 4")) == ("db", True)


def test_a_file_is_held_against_each_cluster_that_claims_it_and_the_rest_against_the_flag(shop):
    shop.write_all({f"{name}/w.json": deployment(name, replicas=6, **wants(cpu="1")) for name in ("all", "other")})
    clusters = both(["all"], ["all"])
    assert told(check(shop, clusters=clusters)) == [("no-room", "all", "staging")]
    report = check(shop, ".", "--cluster", "clusters/staging.json", clusters=clusters)
    assert told(report) == [("no-room", "all", "staging"), ("no-room", "other", "")]


@pytest.mark.slow
def test_a_release_inherits_its_cluster_and_helm_is_told_of_that_cluster(shop):
    pool = 'nodeSelector: {pool: {{ if eq .Capabilities.KubeVersion.Minor "31" }}old{{ else }}app{{ end }}}'
    shop.write_all(
        {
            **chart("api", pool.replace("{pool: {{", "\n  pool: {{")[:-1]),
            "clusters/staging.json": snapshot(version="v1.31.2"),
            "apps/release.yaml": helm_release(),
            "flux/prod/apps.yaml": flux_kustomization("./apps"),
            "flux/staging/apps.yaml": flux_kustomization("./apps"),
        }
    )
    assert told(check(shop, clusters=both(["flux/prod"], ["flux/staging"]))) == [
        ("unschedulable", "api-api", "staging")
    ]
    assert told(check(shop, clusters=both(["flux"], ["flux"]))) == [("unschedulable", "api-api", "staging")]


@pytest.mark.slow
def test_an_application_goes_by_its_values_file(shop):
    shop.write_all(chart("api", passing_on("nodeSelector")))
    for name in ("prod", "staging"):
        shop.write(f"api/values-{name}.yaml", f"nodeSelector: {{pool: {name}}}")
        source = f"source: {{path: api, helm: {{valueFiles: [values-{name}.yaml]}}}}"
        shop.write(f"hub/{name}.yaml", application(source, name))
    report = check(shop, clusters=both(["hub", "values-prod.yaml"], ["values-staging.yaml"]))
    assert told(report) == [("unschedulable", "prod-api", "prod"), ("unschedulable", "staging-api", "staging")]


@pytest.mark.slow
def test_a_mistake_in_a_base_is_one_finding_and_a_pattern_for_a_base_is_not_passed_in_silence(shop):
    shop.write_all(
        {**app("orders", 1), "apps/orders/base/deploy.yaml": workload("orders", "nodeSelector: {pool: app}")}
    )
    with open("apps/orders/base/deploy.yaml", "a") as file:
        file.write("      tolerations: [{key: a, operator: Bogus}]\n")
    report = check(shop, clusters=[{**PROD, "paths": [*PROD["paths"], "apps/*/base"]}])
    assert told(report) == [("toleration-invalid", "orders", "prod")]
    assert [(gap["file"], gap["cluster"]) for gap in report["unchecked"]] == [("apps/*/base", "prod")]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"paths": ["w.json", "overlays/prd"]}, '"overlays/prd" of the cluster prod matches no file'),
        ({"snapshot": "clusters/none.json"}, "its snapshot clusters/none.json is missing"),
        ({"snapshot": "../outside.json"}, "is not read: it leads out of the repository"),
        ({"snapshot": "link.json"}, "a link leads out of the repository"),
        ({"snapshot": "broken.json"}, "the cluster prod: "),
    ],
)
def test_a_cluster_that_cannot_be_used_is_an_error(shop, entry, said):
    (shop.path / ".git").mkdir()
    (shop.path.parent / "outside.json").write_text(json.dumps(snapshot()))
    (shop.path / "link.json").symlink_to("../outside.json")
    shop.write_all({"w.json": deployment(), "broken.json": "{"})
    shop.write("policy.yaml", {"clusters": [{**PROD, "paths": ["w.json"], **entry}]})
    status, _, error = shop.run("check", "w.json", "--policy", "policy.yaml")
    assert (status, said in error) == (2, True), error


@pytest.mark.parametrize(
    ("clusters", "said"),
    [
        ([PROD, PROD], "appears twice"),
        ([{**PROD, "paths": []}], r"clusters\[0\].paths: is required"),
        ([{**PROD, "paths": "apps"}], "must be a list"),
        ([{**PROD, "name": "a\nb"}], "is not a name"),
        ([{"name": "prod", "paths": ["a"]}], "snapshot: is required"),
        ({"prod": PROD}, "must be a list"),
    ],
)
def test_the_key_is_strict(clusters, said):
    with pytest.raises(PolicyError, match=said):
        parse_policy({"clusters": clusters})


def test_an_old_snapshot_is_unchecked_for_its_cluster(shop):
    old = snapshot()
    old["items"][0]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    shop.write_all({"clusters/staging.json": old, "w.json": deployment()})
    report = check(shop, clusters=both(["w.json"], ["w.json"]))
    assert [(gap["file"], gap["cluster"]) for gap in report["unchecked"]] == [("clusters/staging.json", "staging")]


def runtime_class(**selector):
    return named("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", scheduling={"nodeSelector": selector})


POOLED = [
    node("k", "z", labels={"karpenter.sh/nodepool": "burst", INSTANCE_TYPE: "m"}),
    *deployed(deployment("batch", nodeSelector={ZONE: "z"}), "k"),
    karpenter(expr(ZONE, "In", "z")),
]
CHANGES = {
    "quota": ([], quota({"limits.memory": "64Gi"}, space="shop"), HARMS, "shop/web"),
    "budget": (
        [],
        {**budget(minAvailable=3), "metadata": {"name": "web", "namespace": "shop"}},
        "budget-blocks-drain",
        "web",
    ),
    "class": (
        [runtime_class(), *deployed(deployment("vm", runtimeClassName="kata"), "n0")],
        runtime_class(kata="true"),
        HARMS,
        "default/vm",
    ),
    "node": ([], node("n0", "a", labels={"pool": "general"}), HARMS, "shop/web"),
    "pool": (POOLED, karpenter(expr(ZONE, "In", "b")), HARMS, "default/batch"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("stored", "applied", "rule", "harmed"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_harms_what_runs(folder, stored, applied, rule, harmed):
    clusters = [{**PROD, "paths": ["platform"]}]
    files = {"clusters/prod.json": snapshot(*stored, nodes=1), "policy.yaml": {"clusters": clusters}}
    commit(folder, {**files, "platform/w.json": deployment("other", nodeSelector={HOSTNAME: "n0"})})
    folder.write("platform/change.json", applied)
    for report in (
        folder.report("check", "platform", "--cluster", "clusters/prod.json")[1],
        check(folder, clusters=clusters),
        check(folder, ".", "--base", "HEAD", clusters=clusters),
    ):
        assert [(f["rule"], f["file"], harmed in f["message"]) for f in report["findings"]] == [
            (rule, "platform/change.json", True)
        ]
    commit(folder)
    assert check(folder, ".", "--base", "HEAD", clusters=clusters)["findings"] == []


def zones(replicas):
    return deployment("zones", namespace="dev", replicas=replicas, affinity=repels("zones", ZONE))


@pytest.mark.parametrize(("replicas", "shown"), [(4, 0), (5, 0), (6, 1), (40, 1)])
def test_a_baseline_does_not_excuse_a_finding_that_has_grown(folder, replicas, shown):
    folder.write_all({"cluster.json": snapshot(nodes=3), "zones.json": zones(5)})
    folder.run("check", "zones.json", "--cluster", "cluster.json", "--write-baseline", "known.json")
    folder.write("zones.json", zones(replicas))
    _, out, _ = folder.run("check", "zones.json", "--cluster", "cluster.json", "--baseline", "known.json")
    assert (out.count("[unschedulable]"), "Fixed" in out) == (shown, False)


@pytest.mark.parametrize(
    ("applied", "shown"), [(zones(4), 0), (zones(40), 1), (deployment(replicas=9, nodeSelector={"pool": "x"}), 0)]
)
def test_a_baseline_without_counts_excuses_the_least_that_it_can_have_recorded(folder, applied, shown):
    folder.write_all({"cluster.json": snapshot(nodes=3), "w.json": applied})
    folder.run("check", "w.json", "--cluster", "cluster.json", "--write-baseline", "known.json")
    known = json.loads((folder.path / "known.json").read_text())
    del known["findings"][0]["severity"], known["findings"][0]["pods"]
    folder.write("known.json", known)
    _, report = folder.report("check", "w.json", "--cluster", "cluster.json", "--baseline", "known.json")
    assert (len(report["findings"]), sum("--write-baseline" in note for note in report["notes"])) == (shown, shown)


def test_the_stored_baseline_with_counts_and_clusters_opens(shop):
    shutil.copy(ROOT / "tests/formats/baseline-v1-pods.json", "known.json")
    shop.write_all({"clusters/staging.json": snapshot(), "zones.json": zones(5)})
    arguments, clusters = ["zones.json", "--baseline", "known.json"], both(["zones.json"], ["zones.json"])
    assert told(check(shop, *arguments, clusters=clusters)) == [("unschedulable", "zones", "staging")]
    shop.write("policy.yaml", {"clusters": clusters[:1], "rules": {"unschedulable": "error"}})
    assert shop.run("check", *arguments, "--policy", "policy.yaml")[0] == 1


@pytest.mark.parametrize("spelling", ["podAntiAffinity", "PodAntiAffinity"])
def test_a_controller_revision_is_judged_as_at_admission(folder, spelling):
    affinity = {spelling: repels("web", ZONE, namespaceSelector={})["podAntiAffinity"]}
    template = {"$patch": "replace", **deployment(affinity=affinity, nodeSelector={**APP, "a": 1})["spec"]["template"]}
    folder.write("r.json", named("apps/v1", "ControllerRevision", "web-1", data={"spec": {"template": template}}))
    status, report = folder.report("check", "r.json")
    assert (status, [f["rule"] for f in report["findings"]]) == (1, ["anti-affinity-all-namespaces"])
