"""nginx as a DynamoDB with canned replies, since every emulator is slower than the proxy; and as a plain proxy."""

import json
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from tests.support.processes import free_port, running

_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
    access_log off; keepalive_requests 1000000000; client_max_body_size 0;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    %s
}
"""


@contextmanager
def _nginx(section, port):
    with TemporaryDirectory() as directory:
        (Path(directory) / "nginx.conf").write_text(_CONFIG % section)
        with running(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port, stderr=None) as process:
            yield process


@contextmanager
def canned_backend(replies, certificate=None):
    """Yields its URL. `replies` maps an operation to a reply under 4 KB; "own GetItem" answers only the proxy's."""
    port = free_port()
    cases = "".join(
        f'"~^{"" if name.startswith("own ") else ".*"}:DynamoDB_20120810.{name.removeprefix("own ")}$"'
        f" '{json.dumps(reply, separators=(',', ':'))}';\n"
        for name, reply in sorted(replies.items(), key=lambda case: not case[0].startswith("own "))
    )
    tls = f"ssl; ssl_certificate {certificate.cert}; ssl_certificate_key {certificate.key}" if certificate else ""
    section = f"""
        map "$http_amz_sdk_invocation_id:$http_x_amz_target" $reply {{ default '{{}}'; {cases} }}
        server {{
            listen 127.0.0.1:{port} backlog=4096 {tls};
            default_type application/x-amz-json-1.0;
            add_header x-amzn-RequestId $request_id;
            return 200 $reply;
        }}"""
    with _nginx(section, port):
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"


@contextmanager
def file_backend():
    """Yields its URL, and a function that sets its replies. They are named as above, but may be of any size."""
    port = free_port()
    with TemporaryDirectory() as directory:
        section = f"""
            map $http_amz_sdk_invocation_id $asker {{ default ''; '' 'own '; }}
            map $http_x_amz_target $operation {{ ~[.](\\w+)$ $1; }}
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                default_type application/x-amz-json-1.0;
                root {directory}; sendfile on; etag off;
                location / {{ error_page 405 =200 /reply; return 405; }}
                location /reply {{ try_files /$asker$operation /$operation /default =500; }}
            }}"""

        def answer_with(replies):
            for file in Path(directory).iterdir():
                file.unlink()
            for name, reply in {"default": {}, **replies}.items():
                Path(directory, name).write_bytes(orjson.dumps(reply))

        with _nginx(section, port):
            yield f"http://127.0.0.1:{port}", answer_with


@contextmanager
def plain_proxy(backend):
    """Yields its URL and its process."""
    port = free_port()
    section = f"""
        upstream backend {{ server {backend.removeprefix("http://")}; keepalive 64; keepalive_requests 1000000000; }}
        server {{
            listen 127.0.0.1:{port};
            location / {{ proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; }}
        }}"""
    with _nginx(section, port) as process:
        yield f"http://127.0.0.1:{port}", process
