#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: mounts need no TCP, if NFSv3 is told to reach mountd over UDP
# pairs: rs-rs
# timeout: 40

nft -f - <<-END
	table inet faults {
		chain output {
			type filter hook output priority 0
			ip daddr $SERVER meta l4proto tcp drop
		}
	}
END
refuse timeout 1 bash -c ": </dev/tcp/$SERVER/2049"
mount_nfs 4.1
round_trip 70001
umount_nfs
mount_nfs 3 mountproto=udp,nolock
round_trip 70001
