#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: writeback, swap and reconnects go on with 32 MiB available and 96 MiB wanted
# pairs: rs-rs rs-c
# cases: swap writeback
# timeout: 300
# quick: none

vmstat_sum() {
	awk -v name="^($1)\$" '$1 ~ name { n += $2 } END { print n }' /proc/vmstat
}

# squeeze ARGUMENT...: the kernel has to reclaim, and the transport to reconnect meanwhile.
squeeze() {
	local reclaimed kills
	drop_caches
	reclaimed=$(vmstat_sum 'pgsteal_(anon|file)') kills=$(vmstat_sum oom_kill)
	python3 -S "$SELFTESTS/dropin/pressure.py" 32 96 "$@"
	expect 'pages reclaimed' $(($(vmstat_sum 'pgsteal_(anon|file)') - reclaimed)) -ge 4096
	expect 'processes killed' $(($(vmstat_sum oom_kill) - kills)) = 0
	expect connects "$(xprt_stat connects)" -ge 3
}

export -f disconnect fail
export SLOW
mount_nfs 3
if [[ $CASE == writeback ]]; then
	squeeze write "$MNT/file"
else
	server fallocate --length 256M "$EXPORT/swap"
	chmod 600 "$MNT/swap"
	mkswap --quiet "$MNT/swap"
	swapon "$MNT/swap"
	squeeze swap
	read -r _ _ _ _ _ read written _ <<<"$(mount_stats | grep bytes:)"
	expect 'bytes swapped out' "$written" -ge $((16 << 20))
	expect 'bytes swapped in' "$read" -ge $((16 << 20))
	swapoff "$MNT/swap"
fi
