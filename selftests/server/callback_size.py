# SPDX-License-Identifier: GPL-2.0
"""Usage: callback_size.py HOST NAME LENGTH

Has nfsd send CB_NOTIFY_LOCK for a lock owner of that length, to a client that can receive 1 KiB.
Prints the length of the callback, if one comes.
"""

import os
import sys

from requester import LOOKUP, PUTROOTFH, Decoder, Requester, opaque, walk, words

LOCK, LOCKU, OPEN = 12, 14, 18
EXCHANGE_ID, CREATE_SESSION, SEQUENCE, RECLAIM_COMPLETE = 42, 43, 53, 58
CONN_BACK_CHAN = 2
BOTH_WITHOUT_DELEGATION = 0x403
CLAIM_FH = 4
WRITEW_LT = 4
DENIED = 10010
FIRST_BYTE = words(0, 0, 0, 1)


class Session:
    """An NFSv4.1 session with a backchannel, for work on one file."""

    def __init__(self, peer: Requester, name: bytes) -> None:
        self.peer, self.name, self.sequence = peer, name, 0
        owner = bytes(8) + opaque(os.urandom(8))
        results = peer.compound(1, [words(EXCHANGE_ID) + owner + words(0, 0, 0)])
        results.expect(EXCHANGE_ID, 0)
        self.client = results.fixed(8)
        arguments = self.client + words(results.word(), CONN_BACK_CHAN)
        # For each direction: padding, call, reply and cached sizes, operations, slots, no IRD.
        arguments += words(0, 4096, 4096, 1024, 8, 1, 0) * 2
        # The callback program, under AUTH_NONE.
        results = peer.compound(1, [words(CREATE_SESSION) + arguments + words(1 << 30, 1, 0)])
        results.expect(CREATE_SESSION, 0)
        self.id = results.fixed(16)
        self.run(words(RECLAIM_COMPLETE, 0))

    def operations(self, last: bytes) -> list[bytes]:
        self.sequence += 1
        return [words(SEQUENCE) + self.id + words(self.sequence, 0, 0, 0), *walk(self.name), last]

    def run(self, operation: bytes, status: int = 0) -> Decoder:
        results = self.peer.compound(1, self.operations(operation))
        results.expect(SEQUENCE, 0)
        results.fixed(36)
        results.expect(PUTROOTFH, 0, LOOKUP, 0, Decoder(operation).word(), status)
        return results

    def lock(self, opened: bytes, owner: bytes, status: int) -> Decoder:
        locker = words(1, 0) + opened + words(0) + self.client + opaque(owner)
        return self.run(words(LOCK, WRITEW_LT, 0) + FIRST_BYTE + locker, status)


def main(host: str, name: str, length: str) -> None:
    peer = Requester(host, receive_size=1024)
    session = Session(peer, name.encode())
    arguments = words(0, BOTH_WITHOUT_DELEGATION, 0) + session.client + opaque(b"opener")
    opened = session.run(words(OPEN) + arguments + words(0, CLAIM_FH)).fixed(16)
    held = session.lock(opened, b"holder", 0).fixed(16)
    session.lock(opened, b"w" * int(length), DENIED)
    unlock = words(LOCKU, WRITEW_LT, 0) + held + FIRST_BYTE
    # The connection may close before the reply.
    peer.send(peer.compound_call(1, session.operations(unlock)))
    while not peer.callbacks:
        peer.receive()
    print(peer.callbacks[0])


main(*sys.argv[1:])
