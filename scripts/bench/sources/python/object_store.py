"""Serves a folder over loopback as slowly as an object store: `object_store.py FOLDER DELAY_SECONDS BYTES_PER_SECOND`.

It prints its port, and answers each line of input with its totals so far. Bodies go out by `sendfile`, which leaves
the cores to the client.
"""

import json
import re
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PIECE_BYTES = 256 << 10
# A connection that falls behind may catch up by this much, so that a late wake-up does not lower its rate.
CATCH_UP_SECONDS = 0.01

folder, delay, rate = Path(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
totals = {"requests": 0, "bytes": 0}
totals_lock = threading.Lock()


def count(name: str, amount: int) -> None:
    with totals_lock:
        totals[name] += amount


def parse_range(header: str, size: int) -> range | None:
    """None asks for the whole file, which is also how S3 takes a list of ranges."""
    match = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", header)
    if not match:
        return None
    first, last, suffix = match.groups()
    if suffix:
        return range(max(size - int(suffix), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        count("requests", 1)
        time.sleep(delay)
        # Only the last part of the path counts, so the Hub's `/OWNER/MODEL/resolve/main/NAME` works too.
        path = folder / self.path.rpartition("/")[2]
        if not path.is_file():
            return self.send_head(HTTPStatus.NOT_FOUND, 0, {})
        status = path.stat()
        size, etag = status.st_size, f'"{status.st_mtime_ns:x}"'
        headers = {"ETag": etag, "Accept-Ranges": "bytes"}
        if self.headers.get("If-Match", etag) != etag:
            return self.send_head(HTTPStatus.PRECONDITION_FAILED, 0, headers)
        wanted = parse_range(self.headers.get("Range", ""), size)
        if wanted is None:
            wanted = range(size)
            self.send_head(HTTPStatus.OK, size, headers)
        elif wanted:
            headers["Content-Range"] = f"bytes {wanted[0]}-{wanted[-1]}/{size}"
            self.send_head(HTTPStatus.PARTIAL_CONTENT, len(wanted), headers)
        else:
            self.send_head(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, 0, {"Content-Range": f"bytes */{size}"})
        if self.command == "GET":
            self.send_body(path, wanted)

    do_HEAD = do_GET

    def send_head(self, status: HTTPStatus, length: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, path: Path, wanted: range) -> None:
        due = time.monotonic()
        with path.open("rb", buffering=0) as file:
            for offset in wanted[::PIECE_BYTES]:
                size = min(PIECE_BYTES, wanted.stop - offset)
                now = time.monotonic()
                due = max(due, now - CATCH_UP_SECONDS) + size / rate
                if due > now:
                    time.sleep(due - now)
                count("bytes", size)
                self.connection.sendfile(file, offset, size)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        # A client may hang up at any time.
        if not isinstance(sys.exception(), ConnectionError):
            raise


server = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
for _ in sys.stdin:
    print(json.dumps(totals), flush=True)
