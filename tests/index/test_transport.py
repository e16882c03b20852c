"""Logins, redirects, retries, proxies, certificates and offline mode work as they do in uv.

A `lock` asks the index through both uv and lockmatrix's own client, so each test covers the two.
"""

import gzip
import os
import ssl
import subprocess
import sys
import time

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

SECRET = "s3cr3t-t0ken"
KEYRING = """#!{python}
import sys
service, *question = sys.argv[2:]
if service != {service!r}:
    sys.exit(1)
print("ci\\n{secret}" if "creds" in question else "{secret}")
"""


@pytest.fixture(autouse=True)
def own_machine(monkeypatch, tmp_path):
    """None of this machine's certificates, proxies or logins."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith(("SSL_", "NETRC")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def assert_works(project, server, config="", options=""):
    """Lock, check and install from the server, with lockmatrix's client fetching a file too."""
    server.hashes = False
    wheel = server.add("six 1")
    project.configure(config, cpu=f"{options}\nsix")
    runs = [project.run(*each.split(), expect=0) for each in ("lock -v", "check --online", "sync")]
    assert project.hashes("cpu", "six") == {wheel.sha256}
    assert SECRET not in "".join(run.text for run in runs) + project.read("requirements/cpu.txt")


def assert_cannot_tell(project, server):
    server.add("six 1")
    project.configure(cpu="six")
    project.refused(status=3)
    project.write("requirements/cpu.txt", "six==1")
    error = project.run("why", "six", expect=3).err  # which asks through our client alone
    (project.root / "requirements/cpu.txt").unlink()
    return error


@pytest.mark.parametrize("place", [".netrc", "elsewhere"])
@pytest.mark.parametrize("user", ["", "ci@"])
def test_a_login_comes_from_netrc_whatever_its_mode(
    project, index, monkeypatch, tmp_path, place, user
):
    index.credentials = f"ci:{SECRET}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{user}{index.host}/simple")
    assert "401" in assert_cannot_tell(project, index)
    project.write(tmp_path / place, f"machine 127.0.0.1 login ci password {SECRET}\n")
    (tmp_path / place).chmod(0o644)
    if place != ".netrc":
        monkeypatch.setenv("NETRC", str(tmp_path / place))
    assert_works(project, index)


@pytest.mark.parametrize("way", ["variable", "file", "always"])
def test_a_login_comes_from_keyring_once_it_is_turned_on(
    project, index, monkeypatch, tmp_path, way
):
    index.credentials = f"ci:{SECRET}"
    program = KEYRING.format(python=sys.executable, service=index.host, secret=SECRET)
    project.write(tmp_path / "bin/keyring", program)
    (tmp_path / "bin/keyring").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ci@{index.host}/simple")
    assert_cannot_tell(project, index)
    config = 'keyring-provider = "subprocess"\n'
    if way == "variable":
        monkeypatch.setenv("UV_KEYRING_PROVIDER", "subprocess")
    elif way == "file":
        project.write("uv.toml", config)
    else:
        monkeypatch.delenv("UV_DEFAULT_INDEX")
        entry = f'[[index]]\nurl = "{index.url}"\ndefault = true\nauthenticate = "always"'
        project.write("uv.toml", config + entry)
    assert_works(project, index)


def test_the_keyring_extra_serves_without_being_on_the_path(
    project, index, monkeypatch, tmp_path, resolver
):
    pytest.importorskip("keyring")
    index.credentials = f"ci:{SECRET}"
    backend = f"""
        import keyring.backend
        class Store(keyring.backend.KeyringBackend):
            priority = 1
            set_password = None
            def get_password(self, service, user): return {SECRET!r}
        """
    project.write(tmp_path / "backend/store.py", backend)
    project.write(
        tmp_path / "config/python_keyring/keyringrc.cfg",
        f"[backend]\ndefault-keyring=store.Store\nkeyring-path={tmp_path / 'backend'}",
    )
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("UV_KEYRING_PROVIDER", "subprocess")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ci@{index.host}/simple")
    index.add("six 1")
    project.configure(resolver, cpu="six")
    project.lock()
    assert project.pins("cpu") == {"six": "1"}


def redirect(index, old, new):
    index.intercept = lambda handler: (
        handler.path.startswith(old)
        and handler.reply(302, b"", {"Location": new + handler.path.removeprefix(old)})
    )


def test_a_login_follows_a_redirect_within_the_origin(project, index, monkeypatch):
    index.credentials = f"ci:{SECRET}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ci:{SECRET}@{index.host}/old")
    redirect(index, "/old", "/simple")
    assert_works(project, index)


def test_a_login_does_not_follow_one_to_another_origin(project, index, new_index, monkeypatch):
    store, logins = new_index(), set()
    store.files, store.intercept = index.files, lambda h: logins.add(h.headers["Authorization"])
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ci:{SECRET}@{index.host}/simple")
    redirect(index, "/files", f"http://{store.host}/files")
    assert_works(project, index)
    assert logins == {None}


def test_retry_after_is_waited_out(project, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    opens_at = []

    def limit(handler):
        if handler.is_ours:
            opens_at.append(time.monotonic() + 0.9)
            return time.monotonic() < opens_at[0] and handler.reply(429, b"", {"Retry-After": 1})
        return False

    index.intercept = limit
    assert_works(project, index)


def test_links_are_read_from_a_pages_base_and_through_gzip(project, index):
    page = (
        f'<base href="http://{index.host}/files/"><a href="six-1-py3-none-any.whl">six</a>'.encode()
    )
    headers = {"Content-Type": "text/html", "Content-Encoding": "gzip"}
    index.intercept = lambda h: "/simple/" in h.path and h.reply(200, gzip.compress(page), headers)
    assert_works(project, index)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used(project, index, new_index, monkeypatch, variable):
    proxy = new_index()  # it answers for any host
    monkeypatch.setenv(variable, f"http://{proxy.host}")
    assert_works(project, proxy)
    assert index.requests == []
    assert f"{index.url}/six/" in proxy.requests


def test_no_proxy_goes_round_it(project, index, new_index, monkeypatch):
    proxy = new_index()
    monkeypatch.setenv("ALL_PROXY", f"http://{proxy.host}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert_works(project, index)
    assert proxy.requests == []


def without_key_usage(authority):
    """The authority's certificate as a bare `openssl req` makes it, which strict checks refuse."""
    old = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    dates = old.not_valid_before_utc, old.not_valid_after_utc
    extensions = [each for each in old.extensions if not isinstance(each.value, x509.KeyUsage)]
    new = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *dates, extensions)
    return new.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@pytest.fixture
def secure(project, new_index, monkeypatch, tmp_path):
    """The default index, on HTTPS under a private authority."""
    authority = trustme.CA()
    project.write(tmp_path / "ca/ca.pem", without_key_usage(authority))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = new_index(tls=context)
    server.authority, server.context = authority, context
    monkeypatch.setenv("UV_DEFAULT_INDEX", server.url)
    return server


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "PIP_CERT", "SSL_CERT_DIR"])
def test_a_private_authority_is_trusted_once_it_is_named(
    project, secure, monkeypatch, tmp_path, variable
):
    assert "certificate" in assert_cannot_tell(project, secure)
    place = tmp_path / "ca/ca.pem"
    if variable == "SSL_CERT_DIR":
        place = place.parent
    monkeypatch.setenv(variable, str(place))
    assert_works(project, secure)


@pytest.mark.parametrize("way", ["input", "UV_INSECURE_HOST", "PIP_TRUSTED_HOST", "uv.toml"])
def test_a_trusted_host_needs_no_certificate(project, secure, monkeypatch, way):
    if way == "uv.toml":
        project.write(way, f'allow-insecure-host = ["https://{secure.host}"]')
    elif way != "input":
        monkeypatch.setenv(way, "127.0.0.1")
    assert_works(project, secure, options=f"--trusted-host {secure.host}" if way == "input" else "")


def test_trust_in_one_host_does_not_follow_a_redirect(project, index, secure, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("UV_INSECURE_HOST", index.host)
    redirect(index, "/simple", secure.url)
    assert "certificate" in assert_cannot_tell(project, secure)


@pytest.mark.parametrize("variable", ["SSL_CLIENT_CERT", "PIP_CLIENT_CERT"])
def test_a_client_certificate_is_presented(project, secure, monkeypatch, tmp_path, variable):
    secure.authority.configure_trust(secure.context)
    secure.context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca/ca.pem"))
    assert_cannot_tell(project, secure)
    ours = secure.authority.issue_cert("ci@example.org")
    ours.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    monkeypatch.setenv(variable, str(tmp_path / "client.pem"))
    assert_works(project, secure)


def test_a_certificate_file_that_is_missing_is_named(project, secure, monkeypatch):
    project.configure(cpu="six")
    project.write("requirements/cpu.txt", "six==1")
    monkeypatch.setenv("SSL_CERT_FILE", "gone.pem")
    assert "cannot load the certificates in gone.pem" in project.run("why", "six", expect=2).err


@pytest.mark.parametrize("way", ["UV_OFFLINE", "uv.toml"])
@pytest.mark.sampled
def test_offline_nothing_is_asked(project, index, monkeypatch, resolver, way):
    index.add_versions("six", "1", "2")
    project.configure(resolver, cpu="six==1")
    project.lock()
    project.run("verify", expect=0)
    index.requests.clear()
    if way == "uv.toml":
        project.write(way, "offline = true")
    else:
        monkeypatch.setenv(way, "1")

    for command in ("lock", "check", "verify", "sync --env env"):
        project.run(*command.split(), expect=0)
    assert "offline" in project.run("check", "--online", expect=3).err
    project.write("requirements/cpu.in", "six==2")
    assert "conflict" not in project.refused(status=3).text
    assert index.requests == []


@pytest.mark.parametrize("verb", ["check", "lock", "matrix"])
def test_a_command_that_asks_no_index_does_not_import_requests(project, index, verb):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    command = [sys.executable, "-X", "importtime", "-m", "lockmatrix", "-C", project.root, verb]

    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "lockmatrix.formats.config" in imported
    assert "urllib3" not in imported
