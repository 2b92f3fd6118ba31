"""An HTTP and SOCKS5 proxy on loopback. Whatever host it is asked for, it connects only to one loopback port."""

import base64
import select
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Proxy(ThreadingTCPServer):
    """`asked` lists each `host:port` that a client named. Without `port`, every request is refused."""

    daemon_threads = True

    def __init__(self, port=None, login=""):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.port, self.login, self.asked = port, login.encode(), []
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up without warning."""


class _Tunnel(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.connection.recv(1, socket.MSG_PEEK) == b"\x05"
        destination = self._socks_request() if is_socks else self._http_request()
        if destination:
            self.server.asked.append(destination)
        if destination and self.server.port:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6) if is_socks else b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
                self._relay({self.connection: upstream, upstream: self.connection})

    def _http_request(self):
        request, *headers = iter(lambda: self.rfile.readline().strip(), b"")
        if self.server.login and b"Proxy-Authorization: Basic " + base64.b64encode(self.server.login) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        return request.split()[1].decode()

    def _socks_request(self):
        self._read(1), self._read_counted()
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self._read(1)
            is_known = self._read_counted() + b":" + self._read_counted() == self.server.login
            self.wfile.write(b"\x01\x00" if is_known else b"\x01\x01")
            if not is_known:
                return None
        is_name = self._read(4)[3] == 3
        host = self._read_counted().decode() if is_name else socket.inet_ntoa(self._read(4))
        return f"{host}:{int.from_bytes(self._read(2))}"

    def _read(self, size):
        return self.connection.recv(size, socket.MSG_WAITALL)

    def _read_counted(self):
        return self._read(self._read(1)[0])

    def _relay(self, peers):
        while True:
            for sender in select.select(list(peers), [], [])[0]:
                if not (data := sender.recv(65536)):
                    return
                peers[sender].sendall(data)
