# SPDX-License-Identifier: GPL-2.0
"""Usage: readlink.py HOST NAME...

Reads each link by NFSv4 into a Write chunk, and prints its inline length and its text.
"""

import sys

from requester import LOOKUP, PUTROOTFH, Requester, walk, words

GETFH, READLINK = 10, 27

peer = Requester(sys.argv[1])
for name in sys.argv[2:]:
    operations = [*walk(name.encode()), words(READLINK), words(GETFH)]
    results = peer.compound(0, operations, chunk_size=4096)
    results.expect(PUTROOTFH, 0, LOOKUP, 0, READLINK, 0)
    length = results.word()
    print(length, peer.placed.decode("latin-1").encode("unicode_escape").decode(), flush=True)
    # Nothing of the text is left inline, and the next result is whole.
    results.expect(GETFH, 0)
    results.opaque()
    assert not results.rest
