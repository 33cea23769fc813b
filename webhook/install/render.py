"""The whole install, in the order in which it is applied."""

from webhook.install import backstop, rbac, registration, workload
from webhook.install.options import Options
from webhook.model.paths import Obj


def objects(options: Options) -> list[Obj]:
    admission = registration.configurations(options) + (backstop.objects(options) if options.backstop else [])
    if options.url:
        return admission
    # Restricting kube-system to the restricted Pod Security level would stop the cluster's own pods.
    shared = options.namespace == "default" or options.namespace.startswith("kube-")
    home = [] if shared else [workload.namespace(options)]
    return [*home, *rbac.objects(options), *workload.objects(options), *admission]
