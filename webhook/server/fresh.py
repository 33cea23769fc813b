"""Read from the API server during a request, where a watch may be a moment behind."""

import time
from functools import partial
from http import HTTPStatus

from webhook import log
from webhook.kube.client import Api, ApiError
from webhook.kube.paths import path_of
from webhook.model.paths import Obj, dig
from webhook.model.resources import trim

_SHARE = 0.6  # of the request's time; the rest is for an answer from the watches alone


class Fresh:
    """One request's reads. Each gives None where the API server did not answer in time."""

    def __init__(self, api: Api, deadline: float) -> None:
        now = time.monotonic()
        self._api, self._deadline = api, now + (deadline - now) * _SHARE

    def get(self, kind: str, name: str, namespace: str = "") -> Obj | None:
        """Empty where there is no such object."""
        try:
            return trim(kind, self._api.get(path_of(kind, name, namespace), deadline=self._deadline))
        except ApiError as error:
            return {} if _is_absent(error) else None

    def replicas(self, kind: str, name: str, namespace: str) -> int | None:
        """Returns the count that a workload's scale subresource asks for."""
        try:
            scale = self._api.get(f"{path_of(kind, name, namespace)}/scale", deadline=self._deadline)
        except ApiError as error:
            return 0 if _is_absent(error) else None
        return dig(scale, "spec", "replicas") or 0

    def list(self, kind: str, namespace: str = "") -> list[Obj] | None:
        try:
            return self._api.items(path_of(kind, "", namespace), partial(trim, kind), deadline=self._deadline)
        except ApiError as error:
            return [] if _is_absent(error) else None


def _is_absent(error: ApiError) -> bool:
    """Any other failure is logged."""
    if error.status != HTTPStatus.NOT_FOUND:
        log.event("warning", "direct read failed; using watched state", error=str(error))
    return error.status == HTTPStatus.NOT_FOUND
