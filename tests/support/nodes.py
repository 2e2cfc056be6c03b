"""A real anvil, and a proxy in front of any node that misbehaves on demand."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ledger_core.chain.node import RpcError
from tests.support.environment import node_package


@contextmanager
def running_anvil(*options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    binary = node_package("@foundry-rs/anvil-*/bin/anvil")
    command = [binary, "--host", "127.0.0.1", "--port", str(port), "--hardfork", "prague", "-q"]
    with subprocess.Popen([*command, *options]) as anvil:
        try:
            for _ in range(200):
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            anvil.kill()


@contextmanager
def proxy(answer):
    """Serves `answer(method, *params)` as JSON-RPC. A ConnectionError drops the connection."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                reply = {"result": answer(call["method"], *call["params"])}
            except RpcError as error:
                reply = {"error": {"code": -32005, "message": error.message, "data": error.data}}
            except ConnectionError:
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
