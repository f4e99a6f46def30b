#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a secure export admits reserved ports, by default C clients too, and no user's program
# pairs: rs-rs c-rs rs-c
# quick: rs-rs c-rs
# needs: tools

# status [OPTION]: the NFS status of a GETATTR from user space.
status() {
	rpcrdma ping --json -c 1 "$@" "$SERVER:$EXPORT" >answer || true
	sed -n 's/.*"getattr_status": *\([0-9]*\).*/\1/p' answer
}

# admits [OPTIONS]: a new mount can use the export.
admits() {
	mount_nfs 4.2 "retry=0${1:+,$1}" 2>/dev/null || return
	round_trip 70001
	umount_nfs
}

# shellcheck disable=SC2016
server_sh 'exportfs -o rw,secure,no_root_squash,no_subtree_check,fsid=0 "*:$EXPORT"'
mount_nfs 3
round_trip 70001
if [[ $CLIENT_MODULE == rs ]]; then
	local=$(debugfs_value connections local)
	expect "the client's port" "${local##*:}" -lt 1024
fi
[[ $SERVER_MODULE == rs ]] || exit 0
server debugfs_is connections privileged 1
expect 'a program of root' "$(status)" = 0
expect 'a program from an ordinary port' "$(status --noresvport)" = 1

echo 'the strict setting, which holds at once'
server sysctl_set svc_rdma/secure_peers 2
expect 'a program of root' "$(status)" = 0
if [[ $CLIENT_MODULE == rs ]]; then
	mkdir "$MNT/strict"
else
	refuse mkdir "$MNT/strict"
fi
server sysctl_set svc_rdma/secure_peers 1
umount_nfs
[[ $CLIENT_MODULE != rs ]] || refuse admits noresvport

echo 'every peer, as with the C module'
server sysctl_set svc_rdma/secure_peers 0
expect 'a program from an ordinary port' "$(status --noresvport)" = 0
admits noresvport
