"""The whole install, in the order in which kubectl applies and deletes it."""

from webhook.install import backstop, monitor, rbac, registration, workload
from webhook.install.options import Options
from webhook.model.paths import Obj


def objects(options: Options) -> list[Obj]:
    admission = registration.configurations(options) + (backstop.objects(options) if options.backstop else [])
    if options.url:
        return admission
    # Restricting kube-system to the restricted Pod Security level would stop the cluster's own pods.
    shared = options.namespace == "default" or options.namespace.startswith("kube-")
    home = [] if shared else [workload.namespace(options)]
    # The webhooks come first so that `kubectl delete -f` removes them before their server. An apply loses nothing by
    # that, since it never waits for the pods.
    watching = monitor.objects(options) if options.monitor else []
    return [*admission, *home, *rbac.objects(options), *workload.objects(options), *watching]
