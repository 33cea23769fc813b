"""Stands in for mutating webhooks, which berth cannot call. New pods are taken to get what running ones got."""

from collections.abc import Iterator

from webhook.model.amounts import describe_amount
from webhook.model.paths import Obj, dig, listed, mapping, sequence, show, value_at
from webhook.model.products.injectors import BY_CONTAINER, INJECTORS, Injector
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.admission.mutations import Mutations, are_sized_alike, is_unset
from webhook.scheduling.framework.edits import changed
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.requests import container_amounts, containers

SOURCE = "a mutating webhook, going by its running pods"


def admit(state: ClusterState, draft: Draft) -> None:
    observed = draft.observed or Mutations()
    for path, value in observed.fields.items():
        if is_unset(value_at(draft.spec, path)):
            draft.spec = changed(draft.spec, path, value)
            draft.sources[*draft.path, *path] = SOURCE
    draft.select(observed.node_selector, SOURCE)
    if observed.tolerations:
        draft.tolerate(*observed.tolerations)
    for path, container in containers(draft.spec) if observed.resources else ():
        written, stored = observed.resources.get(container.get("name", ""), (None, None))
        if stored and are_sized_alike(container, {"resources": written}):
            draft.spec = changed(draft.spec, (*path, "resources"), stored)
            draft.resizes.append(
                f"container {show(container['name'])} is resized to {_size({'resources': stored})} by {SOURCE}"
            )
    for field, container in _injected(state, draft):
        add_container(draft, field, container)


def add_container(draft: Draft, field: str, container: Obj) -> None:
    name = container.get("name", "")
    if any(name == own.get("name") for _, own in containers(draft.spec)):
        return
    injector = BY_CONTAINER.get(name)
    for (side, resource), key in injector.sizes.items() if injector and name == injector.containers[0] else ():
        if key in draft.annotations:
            container = changed(container, ("resources", side, resource), draft.annotations[key])
    draft.spec = {**draft.spec, field: [*sequence(draft.spec.get(field)), container]}
    if field == "containers" or container.get("restartPolicy") == "Always":
        draft.resizes.append(describe_sidecar(container))


def describe_sidecar(container: Obj) -> str:
    injector = BY_CONTAINER.get(container.get("name", ""))
    source = injector.name if injector else SOURCE
    said = f"the sidecar {show(container.get('name'))} ({_size(container)}) is added by {source}"
    annotations = injector.size_annotations[:2] if injector else ()
    return f"{said}; the pod's annotations {' and '.join(annotations)} size it" if annotations else said


def _injected(state: ClusterState, draft: Draft) -> Iterator[tuple[str, Obj]]:
    metadata = dig(state.get("Namespace", draft.namespace), "metadata")
    namespace = mapping(dig(metadata, "annotations")) | mapping(dig(metadata, "labels"))
    pod = {**draft.annotations, **draft.labels}
    for field, container in draft.observed.containers if draft.observed else ():
        injector = BY_CONTAINER.get(container.get("name", ""))
        if injector is None or injector.switch(pod, namespace) is not False:
            yield field, container
    for injector in INJECTORS if draft.observed is None and not draft.spec.get("hostNetwork") else ():
        if injector.switch(pod, namespace):
            if found := _of_another_pod(state, draft.namespace, injector):
                yield from found
            else:
                draft.notes.append(f"{injector.name} may add a sidecar. No pod of this namespace shows its size.")


def _of_another_pod(state: ClusterState, namespace: str, injector: Injector) -> list[tuple[str, Obj]]:
    """Returns the smallest sidecar that the injector has given a pod of the namespace."""

    def find() -> list[tuple[str, Obj]]:
        found = [
            (str(path[0]), container)
            for template in state.index.pods.templates(namespace)
            for path, container in containers(template.spec)
            if container.get("name") == injector.containers[0]
        ]
        return sorted(found, key=lambda entry: sorted(container_amounts(entry[1], "requests", ()).items()))[:1]

    return state.memo((injector, namespace), find, lasting=True)


def _size(container: Obj) -> str:
    requests = container_amounts(container, "requests", ())
    return listed([f"{describe_amount(name, amount)} of {name}" for name, amount in requests.items()]) or "no requests"
