"""Serves a site over TLS, and hands each client's certificate to the application."""

import logging
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from filelock import Timeout
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ledger_core.errors import BadInputError
from ledger_core.files import write_whole
from ledger_service.app import create_app
from ledger_service.identity.authority import Authority
from ledger_service.site import Site

LOOPBACK = "127.0.0.1"
_WILDCARDS = {"0.0.0.0": LOOPBACK, "::": "::1"}


class _CertificateProtocol(HttpToolsProtocol):
    """uvicorn verifies a client's certificate, but lacks ASGI's extension that passes it on."""

    _tls: dict[str, list[str]]

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        der = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        self._tls = {"client_cert_chain": [ssl.DER_cert_to_PEM_cert(der)] if der else []}

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope.setdefault("extensions", {})["tls"] = self._tls  # type: ignore[assignment]


def serve(
    site: Site, host: str, port: int, names: Sequence[str], on_ready: Callable[[str], None]
) -> None:
    """Runs until it is interrupted. `names` are the other names by which clients reach it."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        # A command that looks for a server holds this lock for a moment.
        lock = site.folder.lock("server").acquire(timeout=1)
    except Timeout:
        raise BadInputError(f"{site.folder.path} is being served already") from None
    with lock, _listen(host, port) as listener:
        server = _server(site, [_WILDCARDS.get(host, host), *names], publish_on_timer=True)
        url = _url(_WILDCARDS.get(host, host), listener)
        write_whole(site.folder.server_url, url.encode())
        try:
            on_ready(url)
            with suppress(KeyboardInterrupt):
                server.run([listener])
        finally:
            site.folder.server_url.unlink()


@contextmanager
def serving_in_process(site: Site) -> Iterator[str]:
    """The same application, for one command, on a free loopback port. Yields its URL."""
    server, listener = _server(site, [], publish_on_timer=False), _listen(LOOPBACK, 0)
    url = _url(LOOPBACK, listener)
    # Nobody waits for this thread: by the end, every request is answered or was interrupted.
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    try:
        yield url
    finally:
        server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise BadInputError(f"cannot listen on {host}, port {port}: {cause}") from None


def _url(host: str, listener: socket.socket) -> str:
    return f"https://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _server(site: Site, names: Sequence[str], *, publish_on_timer: bool) -> uvicorn.Server:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=site.folder.ca_certificate)
    context.verify_mode = ssl.CERT_OPTIONAL  # the gate decides about callers who show none
    hosts = dict.fromkeys(["localhost", LOOPBACK, "::1", *names])
    with tempfile.NamedTemporaryFile(dir=site.folder.keys) as file:  # `ssl` reads only files
        file.write(Authority(site.folder).issue_server(hosts))
        file.flush()
        context.load_cert_chain(file.name)
    config = uvicorn.Config(
        create_app(site, publish_on_timer=publish_on_timer),
        http=_CertificateProtocol,
        ws="none",
        ssl_context_factory=lambda *_: context,
        log_config=None,
        access_log=False,  # a careless client may put a name in a URL
        server_header=False,
        proxy_headers=False,
    )
    return uvicorn.Server(config)
