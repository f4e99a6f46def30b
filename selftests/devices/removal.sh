#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: device removals, as many as the case says, under verified load lose and leak nothing
# cases: 20 2
# quick: rs-rs/2
# timeout: 300
# slow: yes

# shellcheck source=selftests/devices/unplug.bash
. "$SELFTESTS/devices/unplug.bash"
# shellcheck source=selftests/conform/memory.bash
. "$SELFTESTS/conform/memory.bash"

declare -A before
mount_nfs 4.2
load_start "$MNT" warm-up
load_stop warm-up
for end in client server; do
	before[$end]=$($end kernel_memory)
done
replug_under_load "$CASE"
# One connection is over 600 KiB on the server.
for end in client server; do
	expect "the $end's growth in KiB" $(($($end kernel_memory) - ${before[$end]})) -le $((3072 * SLOW))
done
