#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: calls leave a dead path and are resent; it is drained back to; a flap is damped
# pairs: rs-rs rs-c
# links: 2
# timeout: 80

# shellcheck source=selftests/paths/paths.bash
. "$SELFTESTS/paths/paths.bash"

netem_plain
use_both_links
mount_nfs 4.1 nconnect=2
load_start
wait_until 10 spread_is 1 1

echo "the mount's own link goes silent"
trace_start sunrpc:xprt_retransmit
black_hole 0
wait_until 10 spread_is 0 2
load_advances 10
expect retransmissions "$(retransmissions)" -gt 0
expect state "$(path_value "$CLIENT" state)" = down
expect_match cause "$(path_value "$CLIENT" last_error)" 'silent|retry counter|timed out|no route|flushed'

echo 'it returns'
trace_start sunrpc:xprt_retransmit
netem_plain 0
wait_until 30 spread_is 1 1
load_advances
expect retransmissions "$(retransmissions)" = 0
expect_match cause "$(debugfs_value connections last_disconnect)" 'moved to another path'

# Each time the link is sound again as soon as its failure is seen.
for hold in 2000 4000; do
	wait_until 30 spread_is 1 1
	black_hole 0
	alive=$(now_ms)
	while now=$(now_ms) && path_is 0 state up; do
		alive=$now
		sleep 0.1
	done
	expect state "$(path_value "$CLIENT" state)" = damped
	netem_plain 0
	wait_until 30 path_is 0 state up
	expect 'milliseconds out of use' $(($(now_ms) - alive)) -ge $hold
done
load_stop
