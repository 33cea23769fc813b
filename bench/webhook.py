"""berth's webhook beside OPA, over TLS on loopback, in interleaved rounds."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import requests

from tests.support.control_plane import ControlPlane
from tests.support.installed import Install
from tests.support.objects import pod, repels
from tests.support.process import Process, free_port, tool, until
from tests.support.server import Server
from webhook.install import registration
from webhook.install.options import Options
from webhook.model.labels import HOSTNAME, ZONE

HERE = Path(__file__).parent
ROUNDS = int(os.environ.get("ROUNDS", "5"))
WORKERS = int(os.environ.get("WORKERS", "2"))
SECONDS = 2
TARGETS = {("4 KB", 8): (1, 2), ("62 KB", 8): (5, 12)}  # at least, aim
SOAK = 200_000


def template(name, directory):
    """A peer's review as a person would send it, with a name, uid and labels that differ in each request."""
    review = json.loads((HERE / "peers" / f"{name}.json").read_text())
    review["request"]["userInfo"]["username"] = "alice"
    text = json.dumps(review, separators=(",", ":")).replace(review["request"]["uid"], "uid-@@")
    for value in ('"checkout"', f'"{review["request"]["name"]}"'):
        text = text.replace(value, value[:-1] + '-@@"')
    (directory / name).write_text(text)
    return directory / name


def load(url, body, connections):
    command = [tool("wrk"), "-t1", f"-c{connections}", f"-d{SECONDS}s", "--timeout=10s", "-s", HERE / "vary.lua", url]
    output = subprocess.check_output(command, env={**os.environ, "BODY": str(body)}, text=True)
    result = json.loads(output.splitlines()[-1])
    if result["errors"]:
        raise SystemExit(f"{url} failed {result['errors']} requests")
    return result


def megabytes(process):
    parent = psutil.Process(process.popen.pid)
    return sum(p.memory_full_info().pss for p in [parent, *parent.children()]) / 1e6


def met(condition):
    return "met" if condition else "MISSED"


def start_opa(server):
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--tls-cert-file={server.dir / 'tls.crt'}", f"--tls-private-key-file={server.dir / 'tls.key'}"]
    flags += ["--skip-version-check", "--log-level=error", f"--addr={address}"]
    opa = Process([tool("opa"), "run", "--server", *flags, HERE / "peers/admission.rego"], server.dir / "opa.log")

    def healthy():
        with suppress(requests.RequestException):
            return server.http.get(f"https://{address}/health").ok

    opa.wait_until(healthy, "OPA")
    return opa, f"https://{address}/"


def throughput(urls, processes, bodies):
    print("| Pod | Connections | Ratio | Requests/s | p99, ms | PSS after, MB | Targets |\n" + "|---" * 7 + "|")
    for name, connections in [(n, c) for n in ("4 KB", "62 KB") for c in (1, 8, 64)] + [("4 KB, denied", 8)]:
        rounds = [[load(url, bodies[name], connections) for url in urls] for _ in range(ROUNDS)]
        ratio = median(ours["rps"] / theirs["rps"] for ours, theirs in rounds)
        rps, p99 = ([median(r[side][key] for r in rounds) for side in (0, 1)] for key in ("rps", "p99"))
        pss, verdict = list(map(megabytes, processes)), ""
        if target := TARGETS.get((name, connections)):
            verdict = f"{target[0]}x {met(ratio >= target[0])}; aim {target[1]}x {met(ratio >= target[1])}"
            verdict += f"; p99 {met(p99[0] <= p99[1])}; memory {met(pss[0] <= pss[1])}"
        figures = f"{rps[0]:,.0f} : {rps[1]:,.0f} | {p99[0]:.1f} : {p99[1]:.1f} | {pss[0]:.0f} : {pss[1]:.0f}"
        print(f"| {name} | {connections} | {ratio:.1f}x | {figures} | {verdict} |", flush=True)


def soak(server, bodies):
    before, sent = megabytes(server.process), 0
    while sent < SOAK:
        sent += sum(load(server.url + "/validate", body, 8)["requests"] for body in bodies.values())
    after = megabytes(server.process)
    flat = met(after < before * 1.02)
    print(f"\nPSS over {sent:,} more requests: {before:.1f} to {after:.1f} MB; flat within 2%: {flat}")


def through_api_server(server, urls, directory):
    harmful, checked = pod(affinity=repels("web", ZONE, namespaceSelector={})), pod(affinity=repels("web", HOSTNAME))
    validating = registration.configurations(Options(url=server.url, ca_bundle=server.ca.read_bytes()))[0]
    medians = {"no webhook": [], "berth": [], "OPA": []}
    with ControlPlane(directory / "plane") as plane:

        def timed():
            started = time.perf_counter()
            plane.create(checked, dry_run=True)
            return (time.perf_counter() - started) * 1000

        for _ in range(ROUNDS):
            for name, url in zip(medians, [None, *urls], strict=True):
                if url:
                    validating["webhooks"][0]["clientConfig"]["url"] = url
                    plane.create(validating)
                until(lambda url=url: plane.post(harmful, dry_run=True).ok == (url is None), "the registration")
                medians[name].append(median(timed() for _ in range(400)))
                if url:
                    plane.delete(validating)
                    until(lambda: plane.post(harmful, dry_run=True).ok, "the removal")
    print("\n| A pod's dry-run create through kube-apiserver | Median, ms | Added, ms |\n|---|---|---|")
    for name, values in medians.items():
        print(f"| {name} | {median(values):.2f} | {median(values) - median(medians['no webhook']):.2f} |")


def installed(bodies, directory):
    """What the install's resource requests rest on."""
    with ControlPlane(directory / "plane") as plane, Install(plane, directory, "--attach-limits") as install:
        (replica,) = install.scale_up(1)
        url = f"https://127.0.0.1:{replica.port}/validate"
        rps = [load(url, bodies[name], 64)["rps"] for name in ("4 KB", "62 KB")]
        print(f"\nOne replica of the install: {rps[0]:,.0f} 4 KB pods/s, {megabytes(replica.process):.0f} MB PSS")


def main():
    with tempfile.TemporaryDirectory() as tmp, Server(Path(tmp, "berth"), workers=WORKERS) as server:
        files = {"4 KB": "small-allow", "62 KB": "large-allow", "4 KB, denied": "small-deny"}
        bodies = {name: template(file, Path(tmp)) for name, file in files.items()}
        opa, opa_url = start_opa(server)
        try:
            urls = [server.url + "/validate", opa_url]
            for name, body in bodies.items():
                answers = [server.http.post(url, data=body.read_text().replace("@@", "1")).json() for url in urls]
                if [answer["response"]["allowed"] for answer in answers] != ["denied" not in name] * 2:
                    raise SystemExit(f"the two disagree on {name}: {answers}")
            print(f"berth ({WORKERS} workers) : OPA\n")
            throughput(urls, [server.process, opa], bodies)
            soak(server, bodies)
            through_api_server(server, urls, Path(tmp))
        finally:
            opa.stop()
        installed(bodies, Path(tmp, "install"))


if __name__ == "__main__":
    main()
