#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a callback beyond the client's inline threshold closes the connection, once
# pairs: rs-rs
# proof: server
# slow: yes
#
# nfsd repeats a callback that has failed at once, for as long as its connection is open.

has_closed() {
	log_has "closed the connection from $CLIENT:[0-9]+: a callback does not fit the client's inline threshold"
}

# notify OWNER-LENGTH: prints the length of the callback.
notify() {
	server touch "$EXPORT/$1"
	python3 "$SELFTESTS/server/callback_size.py" "$SERVER" "$1" "$1"
}

repeats() {
	grep -c nfsd_cb_restart: /sys/kernel/tracing/trace || true
}

closes_or_spins() {
	has_closed || (($(repeats) > 100))
}

shortest=$(notify 4)
longest=$((4 + 1024 - shortest))
expect "the callback for an owner of $longest bytes" "$(notify $longest)" = 1024
server wait_until 20 has_connections 0
refuse server has_closed 2>/dev/null

server trace_start nfsd:nfsd_cb_restart
notify $((longest + 1)) >/dev/null 2>&1 &
server wait_until 30 closes_or_spins
# It may be tried again while the connection closes.
expect 'repeats of the callback' "$(server repeats)" -le 100
server wait_until 20 has_connections 0
expect 'lines in the log' "$(server has_closed | wc -l)" = 1

mount_nfs 4.1
round_trip 70001
