#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a client makes more connections than there are reserved ports, also to a link-local address
# pairs: rs-rs
# quick: none
# timeout: 300

server_stay
for index in {10..32}; do
	server ip address add "198.18.0.$index/24" dev eth0
	mount_nfs 3 nolock,nconnect=16 "$MNT.$index" "198.18.0.$index"
	python3 -Sc 'import os, sys; [os.statvfs(sys.argv[1]) for _ in range(32)]' "$MNT.$index"
done
ports=$(debugfs_value connections local | sed 's/.*://' | sort -n)
expect connections "$(wc -l <<<"$ports")" = 368
expect 'the highest port' "${ports##*$'\n'}" -lt 1024

ip address add fe80::1/64 dev eth0 nodad
server ip address add fe80::2/64 dev eth0 nodad
mount_nfs 4.2 '' "$MNT" fe80::2%eth0
round_trip
