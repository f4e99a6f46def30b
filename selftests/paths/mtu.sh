#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: where the server's MTU is the smaller, the log says so and the client falls back
# pairs: rs-rs rs-c
# slow: yes

server ip link set eth0 mtu 1500
server random_file "$EXPORT/file" 200001
mount_nfs 3
[[ $SERVER_MODULE != rs ]] ||
	server log_has "$CLIENT:[0-9]+ has chosen an RDMA MTU of 4096, but that of rxe0 is 1024"
timeout -s KILL $((40 * SLOW)) dd if="$MNT/file" of=copy bs=1M iflag=direct status=none
same_on_server copy file
log_has "$SERVER:20049: only small messages get through; lowering the RDMA MTU from 4096 to 1024"
round_trip
expect connects "$(xprt_stat connects)" = 3
umount_nfs

echo "the client's is the smaller"
log_clear
server_sh 'log_clear; ip link set eth0 mtu 9000'
ip link set eth0 mtu 1500
mount_nfs 3
round_trip
expect connects "$(xprt_stat connects)" = 1
refuse log_has MTU
refuse server log_has MTU
