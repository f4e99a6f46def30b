#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: 16 connections retry promptly, with jitter and a bound, and return without a storm
# pairs: rs-rs
# nfsd: no
# timeout: 70
#
# The C server can leak a request that arrives as its listener closes, and oops on it after rmmod.
# slow: yes

# Prints the transports that tried, the shortest first wait, and the range of the waits that have
# reached the bound, in milliseconds.
waits() {
	awk '{
		match($0, /[0-9.]+: xprtrdma_connect_err/); now = substr($0, RSTART) * 1000
		match($0, /conn=[0-9]+/); conn = substr($0, RSTART, RLENGTH)
		wait = now - last[conn]; last[conn] = now; n = tries[conn]++
		if (n == 0) transports++
		if (n == 1 && (!first || wait < first)) first = wait
		if (n >= 5 && (!low || wait < low)) low = wait
		if (n >= 5 && wait > high) high = wait
	} END { printf "%d %d %d %d\n", transports, first, low, high }'
}

# Calls are dealt out in turn, and these are never answered from a cache.
use_every_transport() {
	python3 -Sc '
import os, sys, threading
for _ in range(32):
    threading.Thread(target=os.statvfs, args=sys.argv[1:]).start()' "$MNT"
}

all_were_refused() {
	[[ $(debugfs_value connections last_error | grep -c 'no listener') == 16 ]]
}

echo 'the listener starts late'
mount_nfs 4.2 &
wait_until 20 log_has 'no listener'
server nfsd_start
wait $!
umount_nfs

mount_nfs 3 nconnect=16
load_start
use_every_transport
connects=$(xprt_stat connects)

echo 'nfsd restarts'
trace_start rpcrdma:xprtrdma_connect_err
server nfsd_stop
use_every_transport &
wait_until 20 all_were_refused
sleep $((4 * SLOW))
read -r transports first low high <<<"$(trace_stop | waits)"
expect 'transports that retried' "$transports" = 16
expect 'first wait' "$first" -lt $((300 * SLOW))
expect 'shortest wait at the bound' "$low" -ge 300
expect 'the same, which only jitter brings below 800' "$low" -lt 780
expect 'longest wait' "$high" -lt $((2000 * SLOW))

server trace_start sunrpc:svc_xprt_accept
server nfsd_start
wait $!
load_advances
load_stop
accepted=$(server trace_stop | wc -l)
expect 'connections that the server accepted' "$accepted" -ge 16
expect 'connections that the server accepted' "$accepted" -le 32
expect connects $(($(xprt_stat connects) - connects)) -le 32
