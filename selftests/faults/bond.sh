#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: verified I/O survives the failover of active-backup bonds, and new devices on them
# pairs: rs-rs rs-c
# links: 2
# timeout: 90
#
# The C client keeps its old queue pairs after a failover, and never lets go of the device.
# slow: yes

# Joins both links, and gives the bond the address and the device of the first.
bond_up() {
	rdma_del 0
	rdma_del 1
	modprobe bonding max_bonds=0
	ip -batch - <<-EOF
		link add backup mtu 9000 type bond mode active-backup
		address flush dev eth0
		address flush dev eth1
		link set eth0 down
		link set eth1 down
		link set eth0 master backup
		link set eth1 master backup
		link set backup type bond active_slave eth0
		address add $(address "$ROLE")/24 dev backup
		link set backup up
	EOF
	rdma link add "$(rdma_name)" type "$DEVICE" netdev backup
}

activate() {
	ip link set dev backup type bond active_slave "eth$1"
}

connects_exceed() {
	(($(xprt_stat connects) > $1))
}

replace_device() {
	rdma_del
	rdma link add "$(rdma_name)" type "$DEVICE" netdev backup
}

server bond_up &
bond_up
wait $!
mount_nfs 4.2
LOAD_BYTES=131072 load_start

# The links have no switch between them, so both ends change over.
for link in 1 0; do
	connects=$(xprt_stat connects) before=$(<"/sys/class/net/eth$link/statistics/tx_bytes")
	server activate $link
	activate $link
	wait_until 30 connects_exceed "$connects"
	load_advances
	expect "bytes on link $link" $(($(<"/sys/class/net/eth$link/statistics/tx_bytes") - before)) -gt 1000
done
for end in client server; do
	$end replace_device
	load_advances
done
load_stop
expect connects "$(xprt_stat connects)" -le 10
