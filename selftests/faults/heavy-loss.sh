#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Verified NFSv3 I/O under enough loss to make soft-RoCE end Reads early, and warn of each.
# Those warnings fail every run, so this is no kselftest; devices/short-read is its stand-in.
#
# Usage: heavy-loss.sh [SECONDS [NETEM-ARGUMENT...]], by way of "lab vm".

# shellcheck source=selftests/faults/causes.bash
. "$SELFTESTS/faults/causes.bash"

seconds=${1:-100} impairment=("${@:2}")
((${#impairment[@]})) || impairment=(loss 3% delay 1ms reorder 10%)

rearm_warnings() {
	echo 1 >/sys/kernel/debug/clear_warn_once
}

count_warnings() {
	dmesg | grep -c 'WARNING.*rxe_comp' || true
}

server_stay
export LOAD_BYTES=131072
mount_nfs 3 nconnect=2
load_start
tc qdisc replace dev eth0 root netem "${impairment[@]}"
end=$((SECONDS + seconds))
while ((SECONDS < end)); do
	load_progress_is '*'
	server rearm_warnings
	_revive
	server _revive
	nap 1
done
netem_plain
_revive
server _revive
load_advances
load_stop
echo "no wrong byte in $seconds s, with $(server count_warnings) warnings and $(xprt_stat connects) connects"
umount_nfs
