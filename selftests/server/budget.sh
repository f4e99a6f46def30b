#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: the server's memory stays within its budget, no call is lost, and no client starves
# pairs: rs-rs
# cases: stalled frozen unproven replies
# quick: rs-rs/stalled rs-rs/unproven rs-rs/replies
# slow: yes
# links: 2
# disk: yes
# timeout: 300

# shellcheck source=selftests/conform/memory.bash
. "$SELFTESTS/conform/memory.bash"

# budget USE KEY
budget() {
	sed -n "s/^use=$1 .*\b$2=\([0-9]*\).*/\1/p" /sys/kernel/debug/rpcrdma_rs/budget
}

waits() {
	(($(budget "$1" waiting) >= $2))
}

# peak SECONDS COMMAND...: the highest number that the command prints in that time.
peak() {
	local end=$((SECONDS + $1))
	while ((SECONDS < end)); do
		"${@:2}"
		nap 0.1
	done | sort -n | tail -n 1
}

# crowd CONNECTIONS [LINK]: makes that many, in mounts of 16, each to an address of its own.
crowd() {
	local left=$1 link=${2:-0} host
	mounts=()
	while ((left > 0)); do
		host=198.18.$link.$((10 + ${#mounts[@]}))
		server ip address add "$host/24" dev "eth$link"
		mounts+=("$MNT.${#mounts[@]}")
		mount_nfs 3 "nolock,nconnect=$((left < 16 ? left : 16))" "${mounts[-1]}" "$host"
		left=$((left - 16))
	done
}

# transfer write|read: once every connection has made a valid call, waits for a line on "go". It
# then moves all of "data" through each mount at once.
transfer() {
	mkfifo ready go
	python3 -Sc '
import mmap, os, sys
from concurrent.futures import ThreadPoolExecutor
mode, *mounts = sys.argv[1:]
data = open("data", "rb").read()
memory = mmap.mmap(-1, len(data))
memory[:] = data
files = [os.open(f"{m}/{n}", os.O_RDWR | os.O_CREAT | os.O_DIRECT) for n, m in enumerate(mounts)]
if mode == "read":
    os.pwrite(files[0], memory, 0)
    memory[:] = bytes(len(data))
for mount in mounts * 32:
    os.statvfs(mount)
open("ready", "w").close()
open("go").close()
move = os.preadv if mode == "read" else os.pwritev
with ThreadPoolExecutor(len(files)) as pool:
    assert set(pool.map(lambda file: move(file, [memory], 0), files)) == {len(data)}
assert memory[:] == data' "$1" "${mounts[@]}" &
	mover=$!
	: <ready
}

finish() {
	local index
	wait "$mover"
	for index in "${!mounts[@]}"; do
		same_on_server data "$index"
	done
}

# drop OPCODES: the client's device sees no such packet.
drop() {
	nft "table inet drop_rdma { chain input { type filter hook input priority 0;
		iifname eth1 udp dport 4791 @th,64,8 $1 drop; }; }"
}
read_request=0x0c writes=0x06-0x0a

server_stay
mebibytes=$(server sysctl_get svc_rdma/memory_budget_mb)
read -r _ total _ <<<"$(server grep MemTotal /proc/meminfo)"
expect 'the budget, in MiB' "$mebibytes" = $((total / 1024 / 32))

case $CASE in
frozen)
	random_file data 32M
	crowd 200
	transfer write
	expect connections "$(server connections)" = 200
	before=$(server kernel_memory)
	server fsfreeze --freeze "$EXPORT"
	: >go
	server wait_until 30 waits calls 20
	held=$((($(server peak 5 kernel_memory) - before) / 1024))
	used=$(server budget calls used)
	server fsfreeze --unfreeze "$EXPORT"
	expect 'MiB of calls that wait for a thread' $((used >> 20)) = $((mebibytes / 2))
	# Each of eight threads has a call too.
	[[ $KERNEL == debug ]] || expect 'MiB held for 416 MiB of WRITEs' "$held" -le $((mebibytes / 2 + 8 + 8))
	finish
	;;
stalled)
	server sysctl_set svc_rdma/memory_budget_mb 8
	random_file data 16M
	crowd 16 1
	mount_nfs 3
	transfer write
	drop $read_request
	: >go
	server wait_until 20 waits calls 8
	expect 'bytes that the stalled client holds' "$(server budget calls used)" -le $((4 << 20))
	echo 'another client writes meanwhile'
	round_trip
	expect 'its connects' "$(xprt_stat connects)" = 1
	server log_has 'the client takes no transfers, and others need its memory'
	nft delete table inet drop_rdma
	finish
	;;
unproven)
	random_file data 16M
	crowd 64 1
	transfer write
	disconnect
	server wait_until 30 has_connections 0
	before=$(server kernel_memory)
	# The first call of each connection is now a WRITE of 1 MiB, which is never whole.
	drop $read_request
	: >go
	server wait_until 30 waits unproven 60
	expect 'connections with a valid call' "$(server debugfs_value connections proven | sort -u)" = 0
	held=$(($(server peak 2 kernel_memory) - before))
	[[ $KERNEL == debug ]] || expect 'KiB for 64 connections' "$held" -lt $((64 * 1024))
	echo 'a client at another address begins with a WRITE too'
	mount_nfs 3
	exec {file}>"$MNT/first"
	disconnect
	dd if=data bs=1M count=1 oflag=direct status=none >&$file
	exec {file}>&-
	nft delete table inet drop_rdma
	finish
	;;
replies)
	server sysctl_set svc_rdma/memory_budget_mb 8
	random_file data 64M
	crowd 1 1
	transfer read
	drop $writes
	: >go
	held=$(server peak 3 budget replies used)
	nft delete table inet drop_rdma
	expect 'bytes of replies' "$held" -gt $((2 << 20))
	# The client's share, and what eight threads had begun.
	expect 'bytes of replies' "$held" -le $(((2 + 8 + 1) << 20))
	finish
	;;
esac
