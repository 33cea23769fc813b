"""Generated manifests with the make-up of real ones.

berth parses a repeated row once, and has a fast path for plain block YAML, so uniform input would flatter it. In 1,749
files from public repositories, 28% of all rows were distinct, 4% were comments, and at most 9% were in documents that
the fast path declines. `make_up` gives those figures for these, and a test holds them at least as high.
"""

import random
from pathlib import Path

from webhook.manifests import yaml_blocks

FAULTY_ONE_IN = 50
OBJECTS_IN_A_FILE = 3

_WORDS = (
    *("order", "cart", "ledger", "search", "queue", "cache", "index", "report", "audit", "token", "session", "image"),
    *("price", "stock", "route", "event", "batch", "limit", "retry", "backup", "metric", "tenant", "region", "export"),
)

_DEPLOYMENT = """\
# {name}: {sentence}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: team-{team}
  labels:
    app.kubernetes.io/name: {name}
    app.kubernetes.io/version: "{version}"
  annotations:
    example.com/commit: {digest:040x}
spec:
  replicas: {replicas}
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {name}
        app.kubernetes.io/version: "{version}"
    spec:
      serviceAccountName: {name}
      securityContext:
        runAsNonRoot: true
        runAsUser: {port}
{placement}      containers:
        - name: {name}
          image: registry.example.com/team-{team}/{name}:{version}
          args:
{args}          ports:
            - name: http
              containerPort: {port}
          env:
{env}          resources:
            requests:
              cpu: {cpu}m
              memory: {memory}Mi
            limits:
              memory: {memory}Mi  # {word} needs it
          readinessProbe:
            httpGet:
              path: /{word}/ready
              port: http
          volumeMounts:
            - name: {word}
              mountPath: /var/lib/{word}/{name}
      volumes:
        - name: {word}
          configMap:
            name: {name}
"""
_PLACEMENT = """\
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: dedicated
          value: team-{team}
          effect: NoSchedule
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values: [amd64, arm64]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: {name}
"""
_FAULT = "              namespaceSelector: {}\n"
_HEAD = "apiVersion: {}\nkind: {}\nmetadata:\n  name: {{name}}\n  namespace: team-{{team}}\n"

_SERVICE = (
    _HEAD.format("v1", "Service")
    + """\
spec:
  selector:
    app.kubernetes.io/name: {name}
  ports:
    - name: http
      port: 80
      targetPort: {port}
"""
)
_CONFIG_MAP = (
    _HEAD.format("v1", "ConfigMap")
    + """\
data:
  {word}.sh: |
    #!/bin/sh
    # {sentence}
    exec {name} --port "${{PORT:-{port}}}" \\
      --workers {replicas}
"""
)
_ROLE = (
    _HEAD.format("rbac.authorization.k8s.io/v1", "Role")
    + """\
rules:
  # {sentence}
  - apiGroups: ["", "{word}.example.com"]
    resources: ["configmaps", "{word}s", "{word}s/status"]
    verbs:
      - get
      - list
      - watch
"""
)
_BUDGET = (
    _HEAD.format("policy/v1", "PodDisruptionBudget")
    + """\
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
"""
)
_ALERTS = (
    _HEAD.format("monitoring.coreos.com/v1", "PrometheusRule")
    + """\
spec:
  groups:
    - name: {name}.rules
      rules:
        - alert: {word}Errors
          expr: sum by (pod) (rate({word}_errors_total{{job="{name}"}}[5m])) > 0.{port}
          for: 10m
          annotations:
            summary: '{{{{ $labels.pod }}}} {sentence}'
"""
)
# An escaped line end in a quoted string, as some generators write them, takes a document off the fast path.
_DEFINITION = (
    _HEAD.format("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    + """\
spec:
  group: {word}.example.com
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          description: "{sentence} \\
            {sentence}"
          properties:
{properties}"""
)
_OTHERS = (_SERVICE, _CONFIG_MAP, _ROLE, _BUDGET, _ALERTS)
_DEFINITION_ONE_IN = 10


def app(index: int) -> str:
    """A file with a Deployment and two other objects."""
    draw = random.Random(index)

    def words(count: int, between: str = " ") -> str:
        return between.join(draw.choices(_WORDS, k=count))

    fields = {
        "name": f"{words(1)}-{index}",
        "team": draw.randrange(40),
        "word": words(1),
        "sentence": words(9),
        "version": f"{draw.randrange(5)}.{draw.randrange(30)}.{draw.randrange(10)}",
        "digest": draw.getrandbits(160),
        "replicas": draw.randint(1, 3),
        "port": draw.randint(3000, 9999),
        "cpu": draw.randrange(50, 2000, 50),
        "memory": draw.randrange(64, 4096, 64),
        "args": "".join(f"            - --{words(2, '-')}={words(2, '/')}\n" for _ in range(3)),
        "env": "".join(
            f"            # {words(6)}\n" * (i % 2)
            + f'            - name: {words(2, "_").upper()}\n              value: "{draw.getrandbits(32):x}"\n'
            for i in range(6)
        ),
        "properties": "".join(
            f"            {words(1)}{i}:\n              description: {words(12)}.\n              type: string\n"
            for i in range(35)
        ),
    }
    is_faulty = index % FAULTY_ONE_IN == 1
    fields["placement"] = _PLACEMENT.format(**fields) * (index % 2) + _FAULT * is_faulty
    others = draw.sample(_OTHERS, OBJECTS_IN_A_FILE - 1)
    if index % _DEFINITION_ONE_IN == 5:
        others[-1] = _DEFINITION
    return "---\n".join(template.format(**fields) for template in (_DEPLOYMENT, *others))


def repository(folder: Path, apps: int, *, anchors: bool = False) -> Path:
    for index in range(apps):
        path = folder / f"group-{index // 100}" / f"app-{index}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        # An anchor is enough to send a document to libyaml.
        path.write_text(app(index).replace("  labels:\n", "  labels: &labels\n", 1) if anchors else app(index))
    return folder


def make_up(apps: int) -> tuple[float, float, float]:
    """The shares of rows that are distinct, that are comments, and that are in a document off the fast path."""
    documents = [document for index in range(apps) for document in app(index).split("---\n")]
    rows = [row for document in documents for row in document.splitlines()]
    declined = 0
    for document in documents:
        try:
            yaml_blocks.load(document)
        except yaml_blocks.Unusual:
            declined += document.count("\n")
    comments = sum(row.lstrip().startswith("#") for row in rows)
    return len(set(rows)) / len(rows), comments / len(rows), declined / len(rows)
