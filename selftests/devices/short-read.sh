#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a Read that soft-RoCE ends early, with a good status, stores no wrong byte
# pairs: rs-rs c-rs
# cases: flushed silent
# quick: rs-rs/silent
# modules: devices
#
# After a response that is out of sequence, soft-RoCE flushes the work behind the Read. After a
# plain acknowledgement it does not, and only the data can tell.

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

sizes=(12288 12289 1048576)
# Only the C client puts a single packet in a Read chunk.
[[ $CLIENT_MODULE == rs ]] || sizes+=(4096)

# write_cut SIZE COMMAND...: writes new data after the command has set a cut. Sets "cut" to whether
# that was made.
write_cut() {
	local size=$1 before due
	random_file data "$size"
	before=$(xprt_stat connects)
	server "${@:2}"
	dd if=data of="$MNT/$size" bs="$size" oflag=direct status=none
	due=$(server device_status cutting)
	same_on_server data "$size"
	cut=false
	[[ $due == false ]] || return 0
	cut=true
	expect "connects for $size bytes" "$(xprt_stat connects)" -gt "$before"
}

case_flushed() {
	write_cut "$1" device_cut_read
	expect "a cut was made, at $1 bytes" $cut = true
}

# Each Read of the WRITE in turn.
case_silent() {
	local nth=0
	cut=true
	while $cut; do write_cut "$1" device_cut_silently $((++nth)); done
	server device_cut_silently 0
	expect "Reads that were cut, at $1 bytes" $((nth - 1)) -gt 0
	server log_has \
		"closed the connection from $CLIENT:[0-9]+: the device completed a Read without all its data" |
		tail -n 1
}

server_stay
# NFSv3 would answer the WRITE that is sent again from its reply cache.
mount_nfs 3
for size in "${sizes[@]}"; do "case_$CASE" "$size"; done
