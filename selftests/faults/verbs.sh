#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a connection recovers when any one call to post, map or modify fails
# pairs: rs-rs
# cases: client server
# quick: none
# modules: devices
# timeout: 90
#
# devices/allocation fails the other verbs.

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

end=$CASE verbs=(modify_qp post_recv post_send)
[[ $end == server ]] || verbs+=(map_mr_sg)
server_stay
mount_nfs 3 nocto,actimeo=600

for verb in "${verbs[@]}"; do
	for ((nth = 1; ; nth++)); do
		random_file data 100000
		$end device_fail $nth "$verb"
		disconnect
		dd if=data of="$MNT/file" bs=1M oflag=direct conv=notrunc status=none
		dd if="$MNT/file" bs=1M iflag=direct status=none | cmp - data
		[[ $($end device_status failed) != none ]] || break
	done
	$end device_fail 0
	expect "calls of $verb that failed" $((nth - 1)) -gt 0
done
wait_until 20 server has_connections 1
