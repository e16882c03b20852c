"""A package index on loopback, filled with tiny wheels."""

import base64
import hashlib
import html
import io
import json
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name

LONG_AGO = "2020-01-01T00:00:00Z"
JSON_TYPE = "application/vnd.pypi.simple.v1+json"


def metadata_of(name, version, requires):
    extras = {text.split('extra == "')[1].split('"')[0] for text in requires if "extra ==" in text}
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    lines += [f"Requires-Dist: {text}" for text in requires]
    return "\n".join(lines) + "\n"


def build_wheel(name, version, requires=(), tag="py3-none-any", files=None):
    """Return a wheel's file name and bytes, the same for the same arguments."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    contents = {
        **(files or {f"{module}/__init__.py": f"__version__ = {version!r}\n"}),
        f"{info}/METADATA": metadata_of(name, version, requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{module}-{version}-{tag}.whl", buffer.getvalue()


def build_sdist(name, version, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    project = f'[project]\nname = "{name}"\nversion = "{version}"\n'
    project += f"dependencies = {json.dumps(list(requires))}\n"
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in [
            ("PKG-INFO", metadata_of(name, version, requires)),
            ("pyproject.toml", project),
        ]:
            member = tarfile.TarInfo(f"{stem}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{stem}.tar.gz", buffer.getvalue()


@dataclass
class File:
    project: str
    version: str
    filename: str
    data: bytes
    metadata: str
    uploaded: str | None
    yanked: bool = False
    #: The kinds of hash that the index gives for it.
    hash_kinds: tuple = ("sha256",)

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()


class Index:
    """With `vendor`, it behaves as PyTorch's do: HTML, PEP 658, no dates, 403 for unknown names."""

    def __init__(self, vendor=False, tls=None):
        self.vendor = vendor
        self.files = {}
        self.requests = []
        self.credentials = None
        self.failure = None
        self.hashes = True
        #: By project, its mark under PEP 792, with `status` and perhaps `reason`.
        self.marks = {}
        self.stalled = False
        #: Gets each request's handler first, and returns true if it has answered.
        self.intercept = lambda handler: False
        #: Added to every answer.
        self.headers = {}
        #: A folder in front of every path, and a query after each link, as some hosts have.
        self.prefix = self.query = ""
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.index = self
        self._server.handle_error = lambda *_: None  # clients hang up when they have seen enough
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/simple"
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, release, *requires, tag="py3-none-any", files=None, uploaded=LONG_AGO):
        """Publish "NAME VERSION"; `tag="sdist"` publishes a source distribution."""
        name, version = release.split()
        if tag == "sdist":
            filename, data = build_sdist(name, version, requires)
        else:
            filename, data = build_wheel(name, version, requires, tag, files)
        metadata = metadata_of(name, version, requires)
        file = File(canonicalize_name(name), version, filename, data, metadata, uploaded)
        self.files[filename] = file
        return file

    def add_versions(self, name, *versions):
        for version in versions:
            self.add(f"{name} {version}")

    def release(self, release):
        return [f for f in self.files.values() if f"{f.project} {f.version}" == release]

    def yank(self, release):
        for file in self.release(release):
            file.yanked = True

    def remove(self, release):
        for file in self.release(release):
            del self.files[file.filename]

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        index = self.server.index
        index.requests.append(self.path)
        if index.intercept(self):
            return
        self.path = urlsplit(self.path).path.removeprefix(index.prefix)
        if index.stalled:
            index._closing.wait(60)
        elif index.failure:
            self.reply(index.failure)
        elif index.credentials and self.headers["Authorization"] != self.expected_login():
            self.reply(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        elif self.path.startswith("/files/"):
            self.send_file(unquote(self.path.removeprefix("/files/")))
        else:
            self.send_page(self.path.rstrip("/").rpartition("/")[2])

    def expected_login(self):
        return "Basic " + base64.b64encode(self.server.index.credentials.encode()).decode()

    def send_page(self, project):
        index = self.server.index
        files = [file for file in index.files.values() if file.project == project]
        mark = index.marks.get(project)
        if not (files or mark):
            self.reply(403 if index.vendor else 404)
        elif index.vendor or JSON_TYPE not in self.headers.get("Accept", ""):
            links = "\n".join(map(self.link, files))
            names = {"status": "pypi:project-status", "reason": "pypi:project-status-reason"}
            head = "".join(f'<meta name="{names[k]}" content="{mark[k]}">' for k in mark or ())
            page = f"<!DOCTYPE html><html>{head}<body>{links}</body></html>"
            self.reply(200, page.encode(), {"Content-Type": "text/html"})
        else:
            page = {"meta": {"api-version": "1.1"}, "name": project}
            page["files"] = list(map(self.entry, files))
            page |= {"project-status": mark} if mark else {}
            self.reply(200, json.dumps(page).encode(), {"Content-Type": JSON_TYPE})

    def address_of(self, file):
        index = self.server.index
        return f"{index.prefix}/files/{quote(file.filename)}{index.query}"

    def hashes_of(self, file):
        kinds = file.hash_kinds if self.server.index.hashes else ()
        return {kind: hashlib.new(kind, file.data).hexdigest() for kind in kinds}

    def link(self, file):
        index = self.server.index
        href = self.address_of(file)
        for kind, digest in list(self.hashes_of(file).items())[:1]:
            href += f"#{kind}={digest}"
        flags = ' data-yanked=""' if file.yanked else ""
        if index.vendor and file.filename.endswith(".whl"):
            flags += ' data-core-metadata="true"'
        return f'<a href="{href}"{flags}>{html.escape(file.filename)}</a><br/>'

    def entry(self, file):
        entry = {
            "filename": file.filename,
            "url": self.address_of(file),
            "hashes": self.hashes_of(file),
            "size": len(file.data),
            "yanked": file.yanked,
        }
        return entry | ({"upload-time": file.uploaded} if file.uploaded else {})

    def send_file(self, filename):
        file = self.server.index.files.get(filename.removesuffix(".metadata"))
        if file is None:
            self.reply(404)
        elif filename.endswith(".metadata"):
            self.reply(200, file.metadata.encode())
        elif span := self.headers["Range"]:
            size = len(file.data)
            first, last = span.removeprefix("bytes=").split("-")
            start = int(first) if first else max(0, size - int(last))
            stop = min(int(last) + 1, size) if first and last else size
            position = {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}
            self.reply(206, file.data[start:stop], position)
        else:
            self.reply(200, file.data, {"Accept-Ranges": "bytes"})

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        headers = {"Content-Length": len(body), **self.server.index.headers, **(headers or {})}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    @property
    def is_ours(self):
        """Whether lockmatrix's own client asks, and not a resolver."""
        return self.headers.get("User-Agent", "").startswith("lockmatrix")
