"""A server on loopback that is a Helm repository, an OCI registry, a Git host and a file server."""

import base64
import gzip
import hashlib
import io
import json
import os
import re
import ssl
import subprocess
import tarfile
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def archive(files, links=()):
    """A .tgz of files by name, and of (name, target) links."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content := textwrap.dedent(text).encode())
            tar.addfile(member, io.BytesIO(content))
    packed = gzip.compress(data.getvalue())
    return packed[:3] + b"\x04" + packed[4:10] + b"\x04\x00Helm" + packed[10:]  # with an extra field, as Helm packs it


class Remote(ThreadingHTTPServer):
    """`requests` has each path with the Authorization that came with it. With `password`, the user is `user`."""

    def __init__(self, folder, *, certificates=None, password=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.folder, self.host = folder, f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificates else 'http'}://{self.host}"
        self.authorization = password and "Basic " + base64.b64encode(f"user:{password}".encode()).decode()
        self.files, self.redirects, self.requests, self._index, self._tags = {}, {}, [], {}, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def add_chart(self, name, version, data, *, url=None):
        """Serves it at /index.yaml, and as oci://HOST/charts/NAME."""
        entry = {"apiVersion": "v2", "name": name, "version": version, "urls": [url or f"{name}-{version}.tgz"]}
        self._index.setdefault(name, []).append(entry)
        self.files["/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": self._index}).encode()
        self.files[f"/{name}-{version}.tgz"] = data
        start = f"/v2/charts/{name}"

        def blob(media_type, content):
            self.files[f"{start}/blobs/{_digest(content)}"] = content
            return {
                "mediaType": f"application/vnd.cncf.helm.{media_type}",
                "digest": _digest(content),
                "size": len(content),
            }

        parts = {"config": blob("config.v1+json", json.dumps(entry).encode())}
        parts["layers"] = [blob("chart.content.v1.tar+gzip", data)]
        manifest = json.dumps({"schemaVersion": 2, "mediaType": _MANIFEST, **parts}).encode()
        for reference in (version, _digest(manifest)):
            self.files[f"{start}/manifests/{reference}"] = manifest
        self._tags.setdefault(name, []).append(version)
        self.files[f"{start}/tags/list"] = json.dumps({"name": f"charts/{name}", "tags": self._tags[name]}).encode()
        return _digest(manifest)

    def commit(self, name, files, *, tag="v0.1.0", links=()):
        """Adds to the branch `main` of /org/NAME.git, and returns the commit."""
        folder = self.folder / "org" / f"{name}.git"
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(textwrap.dedent(text))
        for path, target in links:
            (folder / path).symlink_to(target)
        script = f"git init -qb main && git add -f . && git commit -qm a && git tag {tag} && git rev-parse @"
        names = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        done = subprocess.run(script, shell=True, cwd=folder, env=os.environ | names, capture_output=True, check=True)
        return done.stdout.decode().strip()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        server.requests.append((path, self.headers["Authorization"]))
        if server.authorization and self.headers["Authorization"] != server.authorization:
            self._reply(401, {"WWW-Authenticate": 'Basic realm="a"'})
        elif path in server.redirects:
            self._reply(302, {"Location": server.redirects[path]})
        elif path in server.files or path == "/v2/":
            data = server.files.get(path, b"{}")
            kind = _MANIFEST if "/manifests/" in path else "application/octet-stream"
            self._reply(200, {"Content-Type": kind, "Docker-Content-Digest": _digest(data)}, data)
        elif re.match(r"/org/.*/(info/refs|git-upload-pack)", path):
            self._git(path, query)
        else:
            self._reply(404, {})

    do_HEAD = do_POST = do_GET

    def _git(self, path, query):
        variables = {"GIT_PROJECT_ROOT": str(self.server.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
        variables |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": os.environ["PATH"]}
        variables |= {
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        reply = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, data = reply.partition(b"\r\n\r\n")
        headers = dict(row.split(": ", 1) for row in head.decode().split("\r\n"))
        self._reply(int(headers.pop("Status", "200")[:3]), headers, data)

    def _reply(self, status, headers, data=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
