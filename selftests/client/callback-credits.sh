#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: callbacks are answered one after another while the client's own calls wait for a credit
# pairs: rs-rs
# disk: yes
# slow: yes

# shellcheck source=selftests/client/callback.bash
. "$SELFTESTS/client/callback.bash"

# More than a client takes at once.
recalls=20

calls_wait() {
	grep -q '^sending_q_len=[1-9]' /sys/kernel/sunrpc/xprt-switches/*/xprt-*-rdma/xprt_info
}

# Every credit is held by a thread that waits for the export.
threads_wait() {
	(($(pgrep -cx -r D nfsd) >= 4))
}

server_stay
default=$(server sysctl_get svc_rdma/max_requests)
server sysctl_set svc_rdma/max_requests 4
mount_nfs 4.1 wsize=4096
server sysctl_set svc_rdma/max_requests "$default"
wait_until 20 server callbacks_are_up
for ((file = 1; file <= recalls; file++)); do delegate $file; done
random_file data 64K
exec {sink}>"$MNT/sink"
server trace_start nfsd:nfsd_cb_recall_done

server fsfreeze --freeze "$EXPORT"
dd if=data bs=64K oflag=direct status=none >&"$sink" &
server wait_until 20 threads_wait
wait_until 20 calls_wait
replies=$(xprt_stat receives)
for ((file = 1; file <= recalls; file++)); do
	server recall $file
	server wait_until 5 has_answers $file
done
expect 'recalls answered' "$(server recalls_answered)" = $recalls
expect "replies to the client's calls meanwhile" $(($(xprt_stat receives) - replies)) = 0

server fsfreeze --unfreeze "$EXPORT"
wait $!
same_on_server data sink
expect connects "$(xprt_stat connects)" = 1
