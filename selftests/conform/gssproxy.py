# SPDX-License-Identifier: GPL-2.0
"""Stands in for gssproxy: prints the longest run of digits in each call but NULL; refuses all."""

import re
import socket
import struct

LAST_FRAGMENT = 1 << 31
REPLY, PROC_UNAVAIL = 1, 3
PROCEDURE = slice(20, 24)


def serve(connection: socket.socket) -> None:
    """Answer the kernel's calls, each of which is one fragment."""
    with connection, connection.makefile("rb") as stream:
        while mark := stream.read(4):
            call = stream.read(int.from_bytes(mark, "big") & ~LAST_FRAGMENT)
            if call[PROCEDURE] != bytes(4):
                print(max(re.findall(rb"\d*", call), key=len).decode(), flush=True)
            reply = (LAST_FRAGMENT | 24, call[:4], REPLY, 0, 0, 0, PROC_UNAVAIL)
            connection.sendall(struct.pack(">I4s5I", *reply))


def main() -> None:
    """Listen where the kernel looks, and tell it to use that."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("/var/run/gssproxy.sock")
        listener.listen()
        with open("/proc/net/rpc/use-gss-proxy", "w") as switch:
            switch.write("1")
        while True:
            serve(listener.accept()[0])


main()
