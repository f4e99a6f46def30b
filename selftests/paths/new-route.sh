#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: with no list set, NFSv3 sends a RENAME again only from its address, and a GETATTR from any
# pairs: rs-rs rs-c
# cases: rename statfs
# slow: yes

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

other=198.18.0.11

local_address() {
	debugfs_value connections local | sed 's/:.*//'
}

server netem_plain
sysctl_set rdma_keepalive_ms 0
mount_nfs 3 actimeo=600
mkdir "$MNT/old"
stat "$MNT" "$MNT/old" >/dev/null

# The call runs, and its reply is lost. The route then gets another source address.
server black_hole
if [[ $CASE == rename ]]; then
	python3 -Sc 'import os, sys; os.rename(*sys.argv[1:])' "$MNT/old" "$MNT/new" &
	server wait_until 10 test -d "$EXPORT/new"
else
	stat -f "$MNT" >/dev/null &
fi
caller=$!
wait_until 10 debugfs_is connections in_flight 1
ip address add "$other/24" dev eth0
ip route add "$SERVER" dev eth0 src "$other"
wait_until 20 log_has 'connection to .* lost'
server netem_plain
wait "$caller"
expect 'the local address' "$(local_address)" = "$([[ $CASE == rename ]] && echo "$CLIENT" || echo $other)"

echo 'once it is answered, the route decides again'
sleep 2
disconnect
round_trip 70001
expect 'the local address' "$(local_address)" = $other
