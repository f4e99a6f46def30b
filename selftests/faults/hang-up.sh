#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a server that accepts and closes at once is retried at a bounded rate
# pairs: rs-rs
# timeout: 60
# slow: yes

mount_nfs 3
server nfsd_stop
# shellcheck disable=SC2016
server_sh 'python3 -S "$SELFTESTS/faults/hang_up.py" 20049 >"$TMP/peer" & echo $! >"$TMP/pid"
	wait_until 20 test -s "$TMP/peer"'
touch "$MNT/file" &
sleep 4
# The waits before the bound add up to 0.4 s or more, and those at it are as long.
expect connects "$(xprt_stat connects)" -ge 4
expect connects "$(xprt_stat connects)" -le 20
log_has "connection to $SERVER:20049 lost: closed by the peer" >/dev/null

# shellcheck disable=SC2016
server_sh 'kill "$(<"$TMP/pid")"; wait_until 10 rdma_is_idle; nfsd_start'
wait $!
round_trip 70001
