"""Seeded questions for `berth capacity`."""

from tests.support.explaining import autoscaler
from tests.support.objects import deployment, node
from tests.support.played.cases import Case

APPS = ("web", "db", "api", "queue")
MODES = ("shrink", "shrink", "peak", "apply", "replace", "zone")


class Sizing(Case):
    """A cluster, and what is asked of it."""

    def __init__(self, seed, nodes=(3, 6)):
        super().__init__(seed, nodes)
        self.mode, self.peaks, self.inputs, self.models = MODES[seed % len(MODES)], {}, [], []
        apps = APPS[: self.random.randint(2, 4)]
        for i, app in enumerate(apps):
            self.objects += self.workload(app, apps[:i])
        self.objects += [self.budget(f"budget-{i}", apps) for i in range(self.pick(0, 0, 1))]
        if self.mode == "peak":
            for obj in [obj for obj in self.objects if obj["kind"] == "Deployment" and not has_volumes(obj)]:
                self.peaks[obj["metadata"]["name"]] = most = obj["spec"]["replicas"] + self.random.randint(1, 8)
                self.objects.append(autoscaler(1, most, obj["metadata"]["name"]))
                self.objects[-1]["metadata"]["namespace"] = self.name
        elif self.mode == "apply":
            for app in ("new", "next")[: self.pick(1, 2)]:
                spec = self.spec(app, apps, cpus=("500m", "1", "1500m", "3"))
                self.inputs.append(deployment(app, namespace=self.name, replicas=self.random.randint(2, 7), **spec))
        elif self.mode == "replace":
            for cpu in self.pick(["3"], ["8"], ["3", "6"]):
                for zone in self.zones[: self.pick(2, 3, 3)]:
                    self.models.append(
                        node(f"m{cpu}{zone}", zone, labels={"case": self.name}, allocatable={"cpu": cpu})
                    )

    def flags(self, file):
        """`file` writes a list of objects, and returns its path."""
        given = {"apply": ("-f", self.inputs), "replace": ("--with", self.models)}
        if self.mode in given:
            return [given[self.mode][0], file(self.name, given[self.mode][1])]
        return {"peak": ["--peak"], "zone": ["--survive-zone"]}.get(self.mode, [])


def has_volumes(workload):
    return "volumes" in workload["spec"]["template"]["spec"]
