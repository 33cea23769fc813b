"""Downloads a single file, such as the manifest of a release that a kustomization names by its URL."""

import os
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from webhook.render import limits
from webhook.render.errors import RenderError
from webhook.render.fetching.tools import without_tokens
from webhook.render.limits import TimeLimit
from webhook.render.remote.addresses import Address, without_credentials
from webhook.render.remote.cache import FILE_NAME

_SILENCE = 30  # seconds that a server may take to say anything


class _NoDowngrade(HTTPRedirectHandler):
    def redirect_request(self, req: Request, *rest: Any) -> Request | None:
        if not rest[-1].startswith(("https://", f"{req.type}://")):
            raise RenderError("it redirects to an address that is not https")
        return super().redirect_request(req, *rest)


def download_file(address: Address, target: str, _scratch: str, time_limit: TimeLimit) -> None:
    """Sends no credentials."""
    _, mark, query = address.url.partition("?")
    os.makedirs(target)
    try:
        with (
            build_opener(_NoDowngrade).open(without_credentials(address.url) + mark + query, timeout=_SILENCE) as reply,
            open(os.path.join(target, FILE_NAME), "wb") as file,
        ):
            if reply.headers.get_content_type() == "text/html":
                raise RenderError("what came is a web page")
            while block := reply.read1(1 << 16):
                time_limit.check("the download")
                limits.require_size("its size", file.tell() + len(block), limits.OUTPUT)
                file.write(block)
            if reply.length:
                raise RenderError("the download was cut short")
    except HTTPError as error:
        raise RenderError(f"the server answers {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise RenderError(without_tokens(str(getattr(error, "reason", error)))) from None
