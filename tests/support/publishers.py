"""A local server in the place of GitHub and the Hub. It counts what it sends, and can damage it.

Git itself answers for repositories. For data sets, the Hub's real client talks to a small copy of the Hub's API.
"""

import hashlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

LFS_BYTES = 1000  # A larger file is listed by its SHA-256, as one in Git LFS is.
MAIN = "1" * 40


def git(repository, *arguments, **options):
    command = ["git", f"--git-dir={repository}", "-c", "uploadpack.allowFilter=true", *arguments]
    return subprocess.run(command, capture_output=True, check=True, **options).stdout


def commit(repository, files):
    """Make a repository that holds these files, and return its commit's id."""
    git(repository, "init", "--bare")
    stream = [b"commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n"]
    stream += [b"M 644 inline %s\ndata %d\n%s\n" % (name.encode(), len(data), data) for name, data in files.items()]
    git(repository, "fast-import", input=b"".join(stream))
    return git(repository, "rev-parse", "main").decode().strip()


def listing(name, content):
    entry = {"type": "file", "path": name, "size": len(content)}
    if len(content) <= LFS_BYTES:
        return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()}
    lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return entry | {"oid": "0" * 40, "lfs": lfs}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(path)
        if self.server.refuses(path):
            self.answer(b"", 403)
        elif match := re.fullmatch(r"/(.+)\.git/(info/refs|git-upload-pack)", path):
            self.repository(self.server.repositories[match[1]], body)
        elif match := re.fullmatch(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/(\w+))?/?", path):
            self.data_set(match[1], match[2], match[3])
        elif match := re.fullmatch(r"/datasets/([^/]+/[^/]+)/resolve/(\w+)/(.+)", path):
            self.file(*match.groups())
        else:
            self.answer(b"", 404)

    do_POST = do_HEAD = do_GET

    def repository(self, folder, request):
        flags, kind = ([], "result") if request else (["--advertise-refs"], "advertisement")
        protocol = {"GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}
        content = git(folder, "upload-pack", "--stateless-rpc", *flags, folder, input=request, env=protocol)
        content = content if request else b"001e# service=git-upload-pack\n0000" + content  # As GitHub begins it.
        headers = {"Content-Type": f"application/x-git-upload-pack-{kind}"}
        self.answer(self.server.damage(content) if b"want" in request else content, 200, headers)

    def data_set(self, name, question, revision):
        if question in ("tree", "paths-info"):
            found = [listing(*file) for file in self.server.data_sets[name].items()]
        else:
            found = {"id": name, "sha": MAIN if revision in (None, "main") else revision}
        self.answer(json.dumps(found).encode())

    def file(self, data_set, revision, name):
        content = self.server.data_sets[data_set][name]
        if match := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.answer(self.server.damage(content[int(match[1]) : int(match[2]) + 1]), 206)
        entry = listing(name, content)
        headers = {"ETag": entry.get("lfs", entry)["oid"], "X-Repo-Commit": MAIN if revision == "main" else revision}
        return self.answer(content if self.command == "HEAD" else self.server.damage(content), 200, headers)

    def answer(self, content, status=200, headers=None):
        self.send_response(status)
        for header in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += len(content)
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Publishers(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.data_sets = {}, {}
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reset(self):
        """Forget the counts, and answer properly again."""
        self.asked, self.sent = [], 0
        self.refuses, self.damage = lambda path: False, lambda content: content
