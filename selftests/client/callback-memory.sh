#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a recall is answered although a slab allocation for it fails
# pairs: rs-rs
# kernel: debug
# slow: yes
# timeout: 200

# shellcheck source=selftests/client/callback.bash
. "$SELFTESTS/client/callback.bash"
# shellcheck source=selftests/faults/injection.bash
. "$SELFTESTS/faults/injection.bash"

is_returned() {
	! is_delegated "$1"
}

# exercise [N]: one recall, in which the Nth allocation fails.
exercise() {
	delegate $((++recalls))
	[[ -z ${1:-} ]] || inject_slab_failure "$1"
	server recall $recalls
	server wait_until 2 has_answers $recalls
	server wait_until 10 is_returned $recalls
}

server_stay
mount_nfs 4.1
wait_until 20 server callbacks_are_up
server trace_start nfsd:nfsd_cb_recall_done
trace_start rpcrdma:xprtrdma_cb_reply
recalls=0
for ((nth = 1; ; nth++)); do
	echo "allocation $nth"
	exercise $nth
	injection_is_spent failslab || break
done
until injection_is_spent failslab; do exercise; done
expect 'allocations that failed' $((nth - 1)) -ge 2
expect 'replies to callbacks' "$(trace_stop | wc -l)" = $recalls
expect connects "$(xprt_stat connects)" = 1
