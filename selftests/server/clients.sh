#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: several clients work at once, and one's write recalls another's delegation
# pairs: rs-rs c-rs
# links: 2
# slow: yes

# The server's machine is an NFS client too, with an identity of its own.
server mount_nfs 4.2
mount_nfs 4.1
mount_nfs 3 nconnect=2 /mnt/second "$(address server 1)"
load_start "$MNT" first
load_start /mnt/second second
server load_start "$MNT" third
load_advances 60 first
load_advances 60 second
server load_stop third
load_stop first
load_stop second

server touch "$EXPORT/shared"
wait_until 20 server callbacks_are_up
exec {held}<"$MNT/shared"
expect_match state "$(server client_states)" 'type: deleg[^}]*\}?[^}]*shared'
trace_start nfs4:nfs4_cb_recall
# shellcheck disable=SC2016
server_sh 'echo new >"$MNT/shared"'
expect_match callback "$(trace_stop)" 'nfs4_cb_recall: error=0'
exec {held}<&-
expect content "$(<"$MNT/shared")" = new
server umount_nfs
