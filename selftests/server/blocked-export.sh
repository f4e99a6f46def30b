#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: calls that block in an export keep no other call from an idle thread
# pairs: rs-rs c-rs
# cases: 4.2 3
# disk: yes
# nfsd: no

blocked_threads() {
	(($(pgrep -cx --runstates D nfsd || true) >= $1))
}

has_renewed() {
	(($(xprt_stat connects) == 2 && $(rpc_count SEQUENCE) > $1))
}

server_sh 'NFSD_LEASE=10 nfsd_start 32; nfsd_end_grace'
# More than the budget allows, and than a new connection's credits.
[[ $SERVER_MODULE != rs ]] || server sysctl_set svc_rdma/memory_budget_mb 2
mount_nfs "$CASE" wsize=65536
random_file data $((20 * 65536))
exec {file}>"$MNT/file"
if [[ $CASE != 3 ]]; then
	echo 'the connection is a new one, which has only renewed the lease'
	disconnect
	wait_until 15 has_renewed "$(rpc_count SEQUENCE)"
fi
server fsfreeze --freeze "$EXPORT"
dd if=data bs=1280K oflag=direct status=none >&$file &
writer=$!
(server wait_until 10 blocked_threads 20 && timeout -s KILL $((5 * SLOW)) stat -f "$MNT") || blocked=$?
server fsfreeze --unfreeze "$EXPORT"
wait $writer
exec {file}>&-
expect 'status of statfs meanwhile' "${blocked:-0}" = 0
same_on_server data file
