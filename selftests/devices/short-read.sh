#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a Read that soft-RoCE ends early, with a good status, stores no wrong byte
# pairs: rs-rs c-rs
# modules: devices

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

sizes=(12288 12289 1048576)
# Only the C client puts a single packet in a Read chunk.
[[ $CLIENT_MODULE == rs ]] || sizes+=(4096)

# NFSv3 would answer the WRITE that is sent again from its reply cache.
mount_nfs 3
for size in "${sizes[@]}"; do
	random_file data "$size"
	before=$(xprt_stat connects)
	server device_cut_read
	dd if=data of="$MNT/$size" bs="$size" oflag=direct status=none
	expect "a cut that is still due, at $size bytes" "$(server device_status cutting)" = false
	same_on_server data "$size"
	expect "connects for $size bytes" "$(xprt_stat connects)" -gt "$before"
done
