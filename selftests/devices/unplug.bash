# SPDX-License-Identifier: GPL-2.0
# Replaces the device of the end that calls.

# The removal returns only when every user of the device has let it go.
replug() {
	timeout $((10 * SLOW)) rdma link del "$(rdma_name)"
	rdma_add
}

# True if this end holds one connection, and nothing of earlier ones.
holds_one_connection() {
	[[ $(rdma_objects pd | wc -l) == 1 && $(connections) == 1 ]] || return
	[[ $(module_kind) != rs ]] || debugfs_is connections state connected
}

# replug_under_load ROUNDS: at each end in turn.
replug_under_load() {
	local round end ends=(server client)
	# The C client does not let its device go under load.
	[[ $CLIENT_MODULE == rs ]] || ends=(server server)
	load_start
	for ((round = 1; round <= $1; round++)); do
		end=${ends[round % 2]}
		$end replug
		load_advances
		expect "connects after the $end's removal" "$(xprt_stat connects)" -gt "$round"
	done
	load_stop
	expect 'calls that were cut off' $(($(xprt_stat sends) - $(xprt_stat receives))) -gt 0
	for end in client server; do
		wait_until 10 $end holds_one_connection
	done
}
