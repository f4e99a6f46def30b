# SPDX-License-Identifier: GPL-2.0
"""Listens on an RDMA port, accepts every connection, and closes it once it is established."""

import ctypes
import itertools
import socket
import struct
import sys

RDMA_PS_TCP = 0x106
CONNECT_REQUEST = 4
ESTABLISHED = 9

cm = ctypes.CDLL("librdmacm.so.1")
cm.rdma_create_event_channel.restype = ctypes.c_void_p
channel = ctypes.c_void_p(cm.rdma_create_event_channel())
listener, event = ctypes.c_void_p(), ctypes.c_void_p()
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H12x", int(sys.argv[1]))
assert cm.rdma_create_id(channel, ctypes.byref(listener), None, RDMA_PS_TCP) == 0
assert cm.rdma_bind_addr(listener, address) == 0
assert cm.rdma_listen(listener, 8) == 0
print("listening", flush=True)

# There is no queue pair. Its number must be new each time, or the connection counts as stale.
for number in itertools.count(0x10000):
    assert cm.rdma_get_cm_event(channel, ctypes.byref(event)) == 0
    peer, _, kind = struct.unpack("PPi", ctypes.string_at(event, struct.calcsize("PPi")))
    cm.rdma_ack_cm_event(event)
    if kind == CONNECT_REQUEST:
        cm.rdma_accept(ctypes.c_void_p(peer), struct.pack("P7xI0P", 0, number))
    elif kind == ESTABLISHED:
        cm.rdma_destroy_id(ctypes.c_void_p(peer))
