"""The controller's own server, answering every request with nothing. Takes a port and a PEM file."""

import ssl
import sys

from opfit.controller.admission.server import respond
from opfit.controller.serving import listen, serve


async def application(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await respond(send, 200, b"{}")


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    serve(application, [(listen("127.0.0.1", int(sys.argv[1])), tls)], lambda: None)
