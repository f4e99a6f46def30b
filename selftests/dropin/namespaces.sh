#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: mounts and listeners in network namespaces, which are deleted under them
# links: 2
# timeout: 240
# slow: yes

far=$(address server 1)

# inside COMMAND...: in this end's container.
inside() {
	nsenter --target "$(<"$TMP/container")" --net --mount --wd="$TMP" \
		bash -c "$(declare -f); strict; \"\$@\"" - "$@"
}

# A container with network and mount namespaces of its own, and no device yet.
container_start() {
	ip netns add box
	ip netns exec box sleep infinity &
	echo $! >"$TMP/container"
	wait_until 20 grep -qx sleep "/proc/$!/comm"
	inside ip link set lo up
}

# Moves link 1 into it.
container_plug() {
	[[ ! -e /sys/class/infiniband/$(rdma_name 1) ]] || rdma_del 1
	ip link set eth1 netns box
	ip -netns box -batch - <<<"link set eth1 up"$'\n'"address add $(address "$ROLE" 1)/24 dev eth1"
	inside rdma_add 1
}

only_holder_is_left() {
	[[ $(ip netns pids box) == "$(<"$TMP/container")" ]]
}

# The last process to end stops nfsd, which calls rpcbind: so that must not be rpcbind itself.
container_delete() {
	local pid holder
	holder=$(<"$TMP/container")
	for pid in $(ip netns pids box); do
		[[ $pid == "$holder" ]] || kill -KILL "$pid"
	done
	wait_until 20 only_holder_is_left
	kill -KILL "$holder"
	ip netns delete box
}

# The kernel hands a link back when the last reference to its namespace has gone.
namespace_is_gone() {
	[[ -e /sys/class/net/eth1 && ! -e /sys/class/infiniband/$(rdma_name 1) ]]
}

# In the server's container: an nfsd beside the machine's own, on the same port.
serve() {
	mount -t tmpfs run /run
	mount -t nfsd nfsd /proc/fs/nfsd
	mkdir /run/rpcbind
	rpcbind
	rpc.mountd
	rpc.nfsd --rdma=20049 -N 4 2
}

server_container() {
	container_start
	container_plug
	inside serve
}

# namespace_of ROLE: where debugfs places this end's connection on link 1.
namespace_of() {
	sed -n "/device=$(rdma_name 1) /s/.* net=\([0-9]*\) .*/\1/p" /sys/kernel/debug/rpcrdma_rs/connections
}

shows_namespace() {
	[[ $(module_kind) != rs ]] ||
		expect "the $ROLE's namespace" "$(namespace_of)" = "$(stat -Lc %i /run/netns/box)"
}

server server_container
container_start
mount_nfs 4.2 '' "$MNT.outer"

echo 'no device'
refuse inside mount_nfs 4.2 retry=0,clientaddr=0.0.0.0 "$MNT" "$far"
[[ $CLIENT_MODULE != rs ]] || log_has "cannot connect to $far:20049: no "

echo "the client's namespace loses its name, and lives on in a mount"
container_plug
nsenter --net=/run/netns/box mount.nfs "$far:$EXPORT" "$MNT" -o "vers=3,proto=rdma,port=20049,nolock"
round_trip
shows_namespace
server shows_namespace
container_delete
round_trip
umount_nfs
wait_until 60 namespace_is_gone

echo "the client's container ends with its mount in it"
container_start
container_plug
inside mount_nfs 3 nolock "$MNT" "$far"
inside round_trip
inside prove_transport
container_delete
wait_until 60 namespace_is_gone
wait_until 20 server has_connections 1

echo "the server's container ends with its listener and a connection in it"
ip -batch - <<<"link set eth1 up"$'\n'"address add $(address client 1)/24 dev eth1"
rdma_add 1
mount_nfs 3 nolock "$MNT" "$far"
load_start
server container_delete
server wait_until 60 namespace_is_gone
server server_container
load_advances
load_stop
umount_nfs
server container_delete
server wait_until 60 namespace_is_gone

round_trip 70001 "$MNT.outer"
expect "the outer mount's connects" "$(xprt_stat connects "$MNT.outer")" = 1
