"""The monitor with its defaults, on clusters that are 88% full and have 50 pod changes a second.

NODES names the sizes to run, by default 1000. From 5000 on, only memory is measured.
"""

import os
import re
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.explain import BERTH, row
from bench.realistic import generator_argument
from bench.replay import Replay, generate
from tests.support.control_plane import session
from tests.support.explaining import deployed
from tests.support.objects import deployment
from tests.support.process import Process, free_port, until
from webhook.install.monitor import RESOURCES

LIMIT_MB = int(RESOURCES["limits"]["memory"].removesuffix("Gi")) * 1024
CHANGES, IDLE_SECONDS, PATIENCE, LARGEST = 5, 30, 1200, 5000


class Monitor:
    def __init__(self, replay, folder):
        self.port, self.peak_megabytes, self.longest_scrape = free_port(), 0, 0
        flags = [f"--kubeconfig={replay.write_kubeconfig(folder / 'kubeconfig')}", f"--bind=127.0.0.1:{self.port}"]
        self.process = Process([*BERTH, "monitor", *flags, "--no-events"], folder / "log", {"HOME": str(folder)})
        self._parent = psutil.Process(self.process.popen.pid)
        threading.Thread(target=self._sample, daemon=True).start()
        self.process.wait_until(lambda: "monitor started" in self.process.log.read_text(), "its start")

    def _sample(self):
        """PSS counts a page that a fork shares once, as a container's limit does."""
        while self.process.popen.poll() is None:
            with suppress(psutil.Error):
                tree = [self._parent, *self._parent.children()]
                self.peak_megabytes = max(self.peak_megabytes, sum(p.memory_full_info().pss for p in tree) / 2**20)
            time.sleep(0.5)

    def scrape(self):
        time.sleep(1)
        response = session("").get(f"http://127.0.0.1:{self.port}/metrics", timeout=60)
        self.longest_scrape = max(self.longest_scrape, response.elapsed.total_seconds())
        return response.text

    def by_question(self, metric, labels=""):
        found = re.findall(rf'(?m)^berth_monitor_{metric}{{{labels}question="(\w+)"}} (.*)', self.scrape())
        return {question: float(value) for question, value in found}

    def passes(self):
        return self.by_question("passes_total", 'outcome="success",')

    def wait_for_passes(self, least):
        until(lambda: min(self.passes().values()) >= least, f"{least} passes of each question", PATIENCE)

    def cpu_seconds(self):
        return sum(self._parent.cpu_times()[:4])


@contextmanager
def monitored(generator, nodes):
    with tempfile.TemporaryDirectory() as folder, Replay(generate(generator, nodes, folder)) as replay:
        monitor = Monitor(replay, Path(folder))
        try:
            yield replay, monitor
        finally:
            monitor.process.stop()
            replay.shutdown()


def seconds_to_report(replay, monitor, name):
    """Adds a workload that can never run, and times each of the two gauges."""
    workload, pod = deployed(deployment(name, namespace="team-0", nodeSelector={"pool": "none"}), None)
    start, seen = time.monotonic(), {}
    replay.send("ADDED", workload)
    replay.send("ADDED", pod)

    def has_both():
        for gauge in re.findall(rf'(?m)^(\w+){{.*name="{name}"', monitor.scrape()):
            seen.setdefault(gauge, time.monotonic() - start)
        return seen.keys() >= {"berth_finding", "berth_pending_pods"}

    until(has_both, "the gauges", PATIENCE)
    return seen["berth_finding"], seen["berth_pending_pods"]


def speed(generator, nodes):
    with monitored(generator, nodes) as (replay, monitor):
        monitor.wait_for_passes(1)
        passes, cpu = monitor.passes(), monitor.cpu_seconds()
        with replay.churn(matters=False):
            time.sleep(IDLE_SECONDS)
        share, more = (
            (monitor.cpu_seconds() - cpu) / IDLE_SECONDS,
            sum(monitor.passes().values()) - sum(passes.values()),
        )
        row(
            f"{nodes:,} nodes, changes that do not matter",
            "no pass",
            f"{more:.0f}, and {share:.0%} of a core",
            not more,
        )
        with replay.churn():
            start, cpu, delays = time.monotonic(), monitor.cpu_seconds(), []
            for number in range(CHANGES):
                time.sleep(2 * number)  # so that they meet different moments of a pass
                delays.append(seconds_to_report(replay, monitor, f"new-{number}"))
            share = (monitor.cpu_seconds() - cpu) / (time.monotonic() - start)
        for question, worst in zip(("audit", "pending"), map(max, zip(*delays, strict=True)), strict=True):
            row(
                f"{nodes:,} nodes, the slowest of {CHANGES} changes to show in `{question}`",
                "30 s",
                f"{worst:.0f} s",
                worst <= 30,
            )
        size(monitor, nodes, f"; {share:.0%} of a core, with a scrape each second")


def memory(generator, nodes):
    with monitored(generator, nodes) as (replay, monitor), replay.churn():
        monitor.wait_for_passes(1)
        before = monitor.passes()["audit"]
        replay.expire()
        until(lambda: monitor.passes()["audit"] > before + 1, "a pass after the relist", PATIENCE)
        size(monitor, nodes, "; with a relist")


def size(monitor, nodes, more=""):
    durations = ", ".join(f"{name} {s:.0f} s" for name, s in monitor.by_question("pass_duration_seconds").items())
    measured = f"{monitor.peak_megabytes:,.0f} MB ({durations}; a scrape {monitor.longest_scrape:.2f} s at most{more})"
    row(f"{nodes:,} nodes, the peak of all processes", f"{LIMIT_MB:,} MB", measured, monitor.peak_megabytes <= LIMIT_MB)


def main():
    generator = generator_argument(__doc__)
    print("\n| Monitor | Target | Measured | |\n|---|---|---|---|")
    for nodes in map(int, os.environ.get("NODES", "1000").split()):
        (speed if nodes < LARGEST else memory)(generator, nodes)


if __name__ == "__main__":
    main()
