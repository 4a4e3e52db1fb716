"""Opens a tunnel through a company's proxy."""

import socket

import h11

from stopgo.sandbox.broker.grants import Proxy
from stopgo.sandbox.broker.targets import Address

_LONGEST_HEAD = 1 << 16


def open_tunnel(connection: socket.socket, proxy: Proxy, target: Address) -> None:
    """Raises OSError unless the proxy agrees. Its own words are not passed on, since they may quote the password."""
    authority = Address("", target.host, target.port).authority
    headers = [("host", authority), *([("proxy-authorization", proxy.authorization)] if proxy.authorization else [])]
    http = h11.Connection(h11.CLIENT, _LONGEST_HEAD)
    for event in (h11.Request(method="CONNECT", target=authority, headers=headers), h11.EndOfMessage()):
        connection.sendall(http.send(event) or b"")
    # One byte at a time, because what follows the head belongs to the tunnel.
    while not isinstance(reply := http.next_event(), h11.Response):
        if reply is h11.NEED_DATA:
            if not (byte := connection.recv(1)):
                raise OSError("the company proxy hung up")
            http.receive_data(byte)
    if reply.status_code == 407:
        raise OSError("the company proxy wants another login (407). Put it in the variable that [broker.proxy] names")
    if not 200 <= reply.status_code < 300:
        raise OSError(f"the company proxy answered {reply.status_code}")
