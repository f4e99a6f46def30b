# SPDX-License-Identifier: GPL-2.0
"""A small RPC-over-RDMA requester, for calls that Linux's client does not make."""

import itertools
import os
import struct
from collections import deque

from pyverbs.cm_enums import RDMA_PS_TCP
from pyverbs.cmid import CMID, AddrInfo, ConnParam
from pyverbs.qp import QPCap, QPInitAttr

NFS = 100003
CALL, REPLY = 0, 1
RDMA_MSG = 0
AUTH_SYS = 1
COMPOUND = 1
LOOKUP, PUTROOTFH = 15, 24
SEND_SIZE = 4096
RECEIVES = 4


def words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def opaque(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 4)


NO_AUTH = words(0, 0)
ROOT = words(AUTH_SYS) + opaque(words(0, 0, 0, 0, 0))


def walk(name: bytes) -> list[bytes]:
    """The operations that make a name in the export the current file."""
    return [words(PUTROOTFH), words(LOOKUP) + opaque(name)]


class Decoder:
    """Takes XDR items off the front of `rest`."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def fixed(self, size: int) -> bytes:
        assert size <= len(self.rest), f"{size} bytes wanted, {len(self.rest)} left"
        item, self.rest = self.rest[:size], self.rest[size + -size % 4 :]
        return item

    def word(self) -> int:
        return int.from_bytes(self.fixed(4), "big")

    def opaque(self) -> bytes:
        return self.fixed(self.word())

    def expect(self, *values: int) -> None:
        found = tuple(self.word() for _ in values)
        assert found == values, f"{found} in place of {values}"


class Requester:
    """A connection with one call at a time."""

    def __init__(self, host: str, receive_size: int = 4096) -> None:
        self.id = CMID(
            AddrInfo(dst=host, dst_service="20049", port_space=RDMA_PS_TCP),
            QPInitAttr(cap=QPCap(max_recv_wr=RECEIVES)),
        )
        self.xids = itertools.count(int.from_bytes(os.urandom(3), "big"))
        self.outgoing = self.id.reg_msgs(SEND_SIZE)
        self.incoming = deque(self.id.reg_msgs(receive_size) for _ in range(RECEIVES))
        for buffer in self.incoming:
            self.id.post_recv(buffer)
        # The lengths of the callbacks that have come. None is answered.
        self.callbacks: list[int] = []
        # What the last call's Write chunk was given.
        self.placed = b""
        # RFC 8797.
        terms = words(0xF6AB0E18) + bytes([1, 0, SEND_SIZE // 1024 - 1, receive_size // 1024 - 1])
        parameters = ConnParam(data_len=len(terms))
        parameters.set_private_data(terms)
        self.id.connect(parameters)

    def receive(self) -> bytes | None:
        """Wait for a message. Gives a reply, and only notes a callback."""
        completion = self.id.get_recv_comp()
        assert completion.status == 0, f"a Receive ended with status {completion.status}"
        buffer = self.incoming[0]
        message = buffer.read(completion.byte_len, 0)
        self.id.post_recv(buffer)
        self.incoming.rotate(-1)
        if message[16:36] != words(0, 0, 0) + message[:4] + words(CALL):
            return message
        self.callbacks.append(len(message))
        return None

    def send(self, call: bytes, write_list: bytes = b"") -> None:
        """Send a whole RPC call inline."""
        message = call[:4] + words(1, 1, RDMA_MSG, 0) + write_list + words(0, 0) + call
        self.outgoing.write(message, len(message))
        self.id.post_send(self.outgoing, length=len(message))
        assert self.id.get_send_comp().status == 0

    def exchange(self, call: bytes, chunk_size: int = 0) -> tuple[int, Decoder]:
        """Give the reply's accept_stat and what follows it. Offers a Write chunk of that size."""
        if chunk_size:
            chunk = self.id.reg_write(chunk_size)
            self.send(call, struct.pack(">4IQ", 1, 1, chunk.rkey, chunk_size, chunk.buf))
        else:
            self.send(call)
        while not (message := self.receive()):
            pass
        reply, xid = Decoder(message), Decoder(call).word()
        reply.expect(xid, 1)
        reply.word()
        reply.expect(RDMA_MSG, 0)
        if chunk_size:
            reply.expect(1, 1, chunk.rkey)
            length = reply.word()
            reply.fixed(8)
            self.placed = chunk.read(length, 0) if length else b""
            chunk.close()
        reply.expect(0, 0, xid, REPLY, 0)
        reply.word()
        reply.opaque()
        return reply.word(), reply

    def header(self, program: int, version: int, procedure: int) -> bytes:
        """The start of a new call, up to its credential."""
        return words(next(self.xids), CALL, 2, program, version, procedure)

    def compound_call(self, minor: int, operations: list[bytes], tag: bytes = b"") -> bytes:
        start = self.header(NFS, 4, COMPOUND) + ROOT + NO_AUTH
        return start + opaque(tag) + words(minor, len(operations)) + b"".join(operations)

    def compound(
        self, minor: int, operations: list[bytes], tag: bytes = b"", chunk_size: int = 0
    ) -> Decoder:
        """Run operations as root, and give their results."""
        status, results = self.exchange(self.compound_call(minor, operations, tag), chunk_size)
        assert status == 0, f"accept_stat {status}"
        results.word()
        assert results.opaque() == tag
        results.word()
        return results
