#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a failed connect logs its cause, at a limited rate
# pairs: rs-rs
# links: 2
# slow: yes

# attempt CAUSE HOST PORT [OPTIONS]: the mount fails, and a line gives the cause.
attempt() {
	local start=$SECONDS
	log_clear
	refuse mount.nfs "$2:/" "$MNT" -o "vers=4.2,proto=rdma,port=$3,retry=0${4:+,$4}"
	# If the RPC gives up first, the line follows the mount's failure.
	wait_until 5 log_has "rpcrdma_rs.*$2.*($1)"
	expect 'seconds to fail' $((SECONDS - start)) -le $((30 * SLOW))
}

attempt 'no listener' "$SERVER" 20050

rdma_del 1
attempt 'no RDMA device' "$(address server 1)" 20049

# The server's address answers ARP, and nothing more.
rdma_add 1
server rdma_del 1
attempt 'timed out' "$(address server 1)" 20049 soft,timeo=30,retrans=1

# A listener that is no NFS server, and turns everyone down.
# shellcheck disable=SC2016
server_sh 'python3 -S "$SELFTESTS/client/reject.py" 20051 >"$SHARE/rejecting" &'
wait_until 20 test -s "$SHARE/rejecting"
rm "$SHARE/rejecting"
attempt rejected "$SERVER" 20051

log_clear
# mount.nfs would pause for a second after each failure.
python3 -Sc '
import ctypes, errno, sys
server, client, directory = map(str.encode, sys.argv[1:])
options = b"vers=4.2,proto=rdma,port=20050,addr=%s,clientaddr=%s" % (server, client)
mount = ctypes.CDLL(None, use_errno=True).mount
for _ in range(60):
    assert mount(server + b":/", directory, b"nfs", ctypes.c_ulong(0), options) == -1
    assert ctypes.get_errno() == errno.ECONNREFUSED, ctypes.get_errno()' "$SERVER" "$CLIENT" "$MNT"
expect 'lines for 60 failures' "$(log_read | grep -c 'no listener' || true)" -lt 60

mount_nfs 4.2
round_trip
