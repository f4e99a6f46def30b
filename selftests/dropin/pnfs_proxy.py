# SPDX-License-Identifier: GPL-2.0
"""Usage: pnfs_proxy.py HOST PORT FILE

Stands before nfsd as a metadata server on that TCP port. nfsd's flexfiles layout names nfsd itself
as the data server, over TCP. This names the RDMA address in FILE instead, as "ADDRESS PORT".
"""

import re
import socket
import struct
import sys
import threading
from pathlib import Path

LAST_FRAGMENT = 1 << 31
GETDEVICEINFO, FLEX_FILES = 47, 4
IO_SIZE = 32768


def words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def opaque(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 4)


# The result, up to its netid. The group is the length of the device's address.
DEVICE = re.compile(
    re.escape(words(GETDEVICEINFO, 0, FLEX_FILES))
    + b"(....)"
    + re.escape(words(1) + opaque(b"tcp")),
    re.DOTALL,
)
# A layout of one mirror with one data server, up to the generation in its device's id.
LAYOUT = re.compile(words(FLEX_FILES) + b"\0\0\0." + words(0, 0, 1, 1) + b".{8}", re.DOTALL)


def rewrite(reply: bytes, choice: Path) -> bytes:
    if found := LAYOUT.search(reply):
        # Another port is another device. nfsd ignores the generation.
        port = choice.read_text().split()[1]
        return reply[: found.end()] + words(int(port)) + reply[found.end() + 4 :]
    if not (found := DEVICE.search(reply)):
        return reply
    address, port = choice.read_text().split()
    universal = "{}.{}.{}".format(address, *divmod(int(port), 256)).encode()
    # One address, and one version: NFSv3, loosely coupled.
    device = words(1) + opaque(b"rdma") + opaque(universal) + words(1, 3, 0, IO_SIZE, IO_SIZE, 0)
    end = found.end(1) + int.from_bytes(found[1], "big")
    return reply[: found.start(1)] + opaque(device) + reply[end:]


def pass_calls(client: socket.socket, nfsd: socket.socket) -> None:
    while data := client.recv(1 << 16):
        nfsd.sendall(data)
    nfsd.shutdown(socket.SHUT_WR)


def pass_replies(client: socket.socket, nfsd: socket.socket, choice: Path) -> None:
    """Each of nfsd's records is one fragment."""
    with client, nfsd, nfsd.makefile("rb") as stream:
        while mark := stream.read(4):
            reply = rewrite(stream.read(int.from_bytes(mark, "big") & ~LAST_FRAGMENT), choice)
            client.sendall(words(LAST_FRAGMENT | len(reply)) + reply)


def main(host: str, port: str, choice: str) -> None:
    with socket.create_server((host, int(port))) as listener:
        while True:
            ends = listener.accept()[0], socket.create_connection((host, 2049))
            threading.Thread(target=pass_calls, args=ends).start()
            threading.Thread(target=pass_replies, args=(*ends, Path(choice))).start()


main(*sys.argv[1:])
