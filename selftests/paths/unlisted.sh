#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: an NFSv3 connection with calls to send again outlives the removal of its path from a list
# pairs: rs-rs
# cases: local server
# quick: all
# links: 2
# timeout: 60
# slow: yes

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

netem_plain
use_both_links
mount_nfs 3 nconnect=2
LOAD_BYTES=131072 load_start
wait_until 10 spread_is 1 1

# The calls that are lost tie the second connection to its local address.
black_hole 1
wait_until 10 path_is 1 state down
spread_is 1 0
if [[ $CASE == local ]]; then
	paths_set local_addresses "$CLIENT"
	# This ends the attempt that is under way, which would still succeed.
	rdma_del 1
	netem_plain 1
	rdma_add 1
else
	netem_plain 1 &
	# The tie lasts for a second on the new connection.
	wait_until 20 spread_is 1 1
	paths_set server_addresses "$SERVER"
fi
wait_until 20 spread_is 2 0
load_advances 10
load_stop
