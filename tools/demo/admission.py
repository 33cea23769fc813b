"""kubectl being denied and warned, and the guard holding under size, load and bad files."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.support.objects import namespace, pod, repels, required
from tests.support.process import berth, tool, until
from tests.support.server import Server, unread_log
from tests.support.traffic import CHECKED, HARMFUL, padded
from tools.demo import show
from webhook.atomic import replace_files
from webhook.model.labels import HOSTNAME

POLICY = """\
helpUrl: https://wiki.example.com/placement
exemptions:
  - {namespaces: [legacy], mode: warning, reason: moves next quarter}
"""


def play(plane, directory):
    def create(name, obj):
        (directory / name).write_text(json.dumps(obj))
        show(plane, "create", "--dry-run=server", "-f", str(directory / name))

    with unread_log(directory), Server(directory, policy=POLICY, ipv6=socket.has_dualstack_ipv6()) as server:
        server.register(plane)
        print(f"\n# berth is bound to :{server.port}, and the API server calls it at {server.url}")
        rules(plane, create)
        size_and_load(plane, server, create)
        staying_up(plane, server, create)
    platforms(directory)


def rules(plane, create):
    print("\n# Denied: one tenant would fence all others out of a zone")
    show(plane, "apply", "-f", "examples/denied.yaml")
    print("\n# Warned: a deprecated label")
    show(plane, "apply", "-f", "examples/warned.yaml")
    print("\n# Warned: an exemption lowers the rule for the namespace legacy")
    plane.create(namespace("legacy"))
    create("legacy.json", pod(namespace="legacy", affinity=HARMFUL["spec"]["affinity"]))


def size_and_load(plane, server, create):
    print("\n# Size is no way round: 1.4 MB of `<`, which the API server sends as 8.4 MB")
    for name, affinity in (("sound", repels("web", HOSTNAME)), ("harmful", HARMFUL["spec"]["affinity"])):
        answer = plane.post(padded(pod(affinity=affinity)), dry_run=True)  # kubectl would escape it first
        print(f"POST a {name} pod: {answer.status_code} {answer.json().get('message', answer.reason)}")
    print("\n# Nor is load: eight pods with 49,000 terms each are being judged")
    with ThreadPoolExecutor(8) as pool:
        for _ in range(8):
            pool.submit(plane.post, pod("bulky", affinity=required(*[{}] * 49_000)), dry_run=True)
        create("harmful.json", HARMFUL)
    print("\n# While berth does not answer, a new harmful term is refused and all else is admitted")
    with server.frozen():
        create("harmful.json", HARMFUL)
        create("sound.json", CHECKED)


def staying_up(plane, server, create):
    print("\n# The policy and the certificate are spoilt, and the worker is killed: the last good ones stay in use")
    replace_files({server.policy: b"controllerChildren: !!bool maybe"})
    replace_files({server.dir / "tls.crt": b"junk"})
    server.worker().kill()
    until(lambda: server.answers("/readyz"), "the next worker")
    create("harmful.json", HARMFUL)
    print("\n# Nobody has been reading berth's log")
    denied = sum("denied the request" in plane.post(HARMFUL, dry_run=True).text for _ in range(300))
    dropped = server.metric("berth_log_lines_dropped_total")
    print(f"{denied} of 300 more harmful pods denied; berth_log_lines_dropped_total {dropped:.0f}")


def platforms(directory):
    print("\n# The chart refuses a policy that would stop the server")
    command = ["template", "deploy/helm/berth", "--set=policy.rules.toleration-invalide=error"]
    done = subprocess.run([tool("helm"), *command], capture_output=True, text=True, env={"HOME": str(directory)})
    print(f"$ helm {' '.join(command)}\n{done.stderr.strip()}")
    print("\n# For AKS, OpenShift and an overlay network")
    words = ("admissions.enforcer", "runAs", "hostNetwork", "--bind")
    print(f"$ berth manifests --host-network --port 10260 | grep -E -e '{'|'.join(words)}'")
    for line in berth("manifests", "--host-network", "--port", 10260).stdout.splitlines():
        if any(word in line for word in words):
            print(line)
