#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a new connection has the traffic class, in both directions
# pairs: rs-rs rs-c
# timeout: 40

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

# classes SOURCE: in order, of its packets with a reliable connection's opcode.
classes() {
	tcpdump -tnvr capture "src $1 and udp dst port 4791 and udp[8] < 32" 2>/dev/null |
		grep -o 'tos 0x[0-9a-f]*' | uniq | xargs
}

capture_start capture
mount_nfs 3
paths_set traffic_class 0x68
disconnect
round_trip 70001
capture_stop
for source in "$CLIENT" "$SERVER"; do
	expect "from $source" "$(classes "$source")" = 'tos 0x0 tos 0x68'
done
