"""Builds the path at which the API server serves a kind, or one object of it."""

from urllib.parse import quote

from webhook.model.resources import RESOURCES


def path_of(kind: str, name: str = "", namespace: str = "", api_version: str = "") -> str:
    resource = RESOURCES[kind]
    prefix = f"/apis/{api_version or resource.api_version}" if resource.group else "/api/v1"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{prefix}{scope}/{resource.plural}" + (f"/{quote(name, safe='')}" if name else "")
