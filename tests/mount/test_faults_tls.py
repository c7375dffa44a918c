"""Through a TLS and HTTP/2 proxy, as the hosted service has one."""

import os
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from harness import E2BFS, free_port, is_mounted, require_program, run, sh, wait_until
from harness.rig import MIB, assert_same, noise

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format protocol '$server_protocol $status';
    access_log access.log protocol;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    server {{
        listen 127.0.0.1:{tls_port} ssl http2;
        listen 127.0.0.1:{plain_port};
        ssl_certificate {certificates}/server.pem;
        ssl_certificate_key {certificates}/server.key;
        client_max_body_size 0;
        location / {{
            proxy_pass {upstream};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_request_buffering off;
        }}
    }}
}}
"""

MAKE_CERTIFICATES = """
cd "$1"
new() { openssl req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"; }
mkdir trusted
new -subj /CN=authority -keyout ca.key -out trusted/ca.pem
new -subj /CN=stranger -keyout stranger.key -out stranger.pem
new -subj /CN=localhost -keyout server.key -out server.pem -CA trusted/ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost
openssl rehash trusted
"""

NO_TRUST = dict.fromkeys(["CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"])


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    require_program("openssl")
    directory = tmp_path_factory.mktemp("certificates")
    sh(MAKE_CERTIFICATES, directory)
    return directory


@pytest.fixture(scope="module")
def nginx(server, certificates, tmp_path_factory):
    root = tmp_path_factory.mktemp("nginx")
    ports = {"tls_port": free_port(), "plain_port": free_port()}
    upstream = f"http://127.0.0.1:{server.port}"
    config = NGINX_CONFIG.format(certificates=certificates, upstream=upstream, **ports)
    (root / "nginx.conf").write_text(config)
    command = [require_program("nginx"), "-p", root, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as process:
        try:
            wait_until((root / "nginx.pid").exists, "nginx to listen")
            yield SimpleNamespace(
                log=root / "access.log",
                trust={**NO_TRUST, "SSL_CERT_FILE": certificates / "trusted/ca.pem"},
                **ports,
            )
        finally:
            process.kill()


def https_at(server, port):
    return server.url_at(port).replace("http://127.0.0.1", "https://localhost")


@pytest.fixture
def dead_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def tunnel(nginx):
    """A CONNECT proxy that leads to nginx, whatever is asked for."""

    def pump(source, sink):
        with suppress(OSError):
            shutil.copyfileobj(source.makefile("rb", 0), SimpleNamespace(write=sink.sendall))
            sink.shutdown(socket.SHUT_WR)

    class Connect(socketserver.StreamRequestHandler):
        def handle(self):
            proxy.asked.append(self.rfile.readline().decode().split()[:2])
            while self.rfile.readline().strip():
                pass
            with socket.create_connection(("127.0.0.1", nginx.tls_port)) as upstream:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(upstream, self.request), daemon=True).start()
                pump(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connect) as proxy:
        proxy.daemon_threads = True
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        yield proxy
        proxy.shutdown()


def assert_works(mnt, guest):
    (mnt.at(guest) / "file").write_text("through")
    mnt.settle()
    assert guest.read("file") == b"through"


@pytest.mark.also_writeback
def test_transfers_over_http2_survive_cuts(nginx, server, guest, link, mount):
    wire = link(f"https://127.0.0.1:{nginx.tls_port}", rtt=0.005, rate=8e6)
    mnt = mount(url=https_at(server, wire.port), env=nginx.trust)
    up, down = noise(8 * MIB, 1), noise(8 * MIB, 2)
    guest.write("down", down)

    wire.set(cut_every=0.7)
    (mnt.at(guest) / "up").write_bytes(up)
    mnt.settle()
    assert_same(guest.read("up"), up)
    assert_same((mnt.at(guest) / "down").read_bytes(), down)
    assert wire.counters().cuts >= 2
    assert "HTTP/2.0 200" in nginx.log.read_text()


@pytest.mark.parametrize(
    "variable, value",
    [
        ("CURL_CA_BUNDLE", "trusted/ca.pem"),
        ("SSL_CERT_FILE", "trusted/ca.pem"),
        ("SSL_CERT_DIR", "trusted"),
    ],
)
def test_the_usual_variables_name_an_authority(
    nginx, certificates, server, guest, mount, variable, value
):
    env = {**NO_TRUST, variable: certificates / value}
    assert_works(mount(url=https_at(server, nginx.tls_port), env=env), guest)


@pytest.mark.parametrize(
    "host, authority",
    [("localhost", None), ("localhost", "stranger.pem"), ("127.0.0.1", "trusted/ca.pem")],
    ids=["system's authorities", "another authority", "another name"],
)
def test_a_certificate_that_cannot_be_verified_is_refused(
    nginx, certificates, server, environment, tmp_path, host, authority
):
    env = {key: value for key, value in environment.items() if key not in NO_TRUST}
    env["E2BFS_TOKEN"] = server.token
    if authority:
        env["SSL_CERT_FILE"] = os.fspath(certificates / authority)
    url = https_at(server, nginx.tls_port).replace("localhost", host)

    done = run("timeout", "20", E2BFS, "-f", url, tmp_path, env=env, check=False)
    assert done.returncode not in (0, 124)
    assert "certificate" in done.stderr and done.stderr.count("\n") == 1
    assert not is_mounted(tmp_path)


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"])
def test_https_goes_through_a_proxy(nginx, tunnel, dead_port, server, guest, mount, variable):
    env = {**nginx.trust, variable: f"http://127.0.0.1:{tunnel.server_address[1]}"}
    assert_works(mount(url=https_at(server, dead_port), env=env), guest)
    assert tunnel.asked[0] == ["CONNECT", f"localhost:{dead_port}"]


def test_http_goes_through_a_proxy(nginx, dead_port, server, guest, mount):
    env = {"http_proxy": f"http://127.0.0.1:{nginx.plain_port}"}
    assert_works(mount(url=server.url_at(dead_port), env=env), guest)


def test_no_proxy_is_obeyed(nginx, dead_port, server, guest, mount):
    env = {**nginx.trust, "https_proxy": f"http://127.0.0.1:{dead_port}", "no_proxy": "localhost"}
    assert_works(mount(url=https_at(server, nginx.tls_port), env=env), guest)
