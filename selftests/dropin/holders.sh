#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: what is open or enabled either holds the module, or outlives it harmlessly
# pairs: rs-rs

# In use, each of these holds the module.
for path in /sys/kernel/debug/rpcrdma_rs/*; do
	exec {file}<"$path"
	refuse rmmod rpcrdma_rs 2>/dev/null
	cat <&$file >/dev/null
	exec {file}<&-
done
mount_nfs 4.2
refuse rmmod rpcrdma_rs 2>/dev/null
refuse server rmmod rpcrdma_rs 2>/dev/null
umount_nfs

# Their owners take these away, and wait for a reader that is under way.
trace_start 'rpcrdma:*'
ip netns add spare
files=()
for path in /proc/sys/sunrpc/{rdma_slot_table_entries,svc_rdma/{secure_peers,rdma_stat_recv}} \
	/proc/sys/net/rpcrdma/local_addresses /sys/module/rpcrdma_rs/version \
	/sys/kernel/tracing/events/rpcrdma/xprtrdma_connect/{enable,format}; do
	exec {file}<"$path"
	files+=("$file")
done
module_unload
for file in "${files[@]}"; do
	refuse cat <&"$file" 2>/dev/null
	exec {file}<&-
done
trace_stop >/dev/null

echo 'no notifier or timer is left to hear of these'
ip netns delete spare
rdma_del
rdma_add
module_load
expect version "$(</sys/module/rpcrdma_rs/version)" = \
	"$(sed -n 's/^version = "\(.*\)"/\1/p' "$SELFTESTS/../tools/Cargo.toml")"
mount_nfs 3
round_trip 70001
