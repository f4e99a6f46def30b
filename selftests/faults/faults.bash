# SPDX-License-Identifier: GPL-2.0
# Causes faults under verified load, and judges what follows. The faults are in causes.bash.
#
# A soak repeats all this a thousand times, and under emulation a program takes a tenth of a second
# to start. So it keeps to the shell's own commands where it can.

# shellcheck source=selftests/faults/causes.bash
. "$SELFTESTS/faults/causes.bash"

declare -A _count _slowest _most_connects

# faults_begin VERSION: two connections, which the Rust client spreads over the links.
faults_begin() {
	local options=nconnect=2
	# The C client does not probe, so it learns of a lost reply only when the call times out.
	[[ $PAIR != c-rs ]] || options+=,timeo=$((100 * SLOW))
	if [[ $CLIENT_MODULE == rs && $LINKS != 1 ]]; then
		use_both_links
		paths_set local_addresses all
	fi
	exec {_heartbeat}> >(_watch)
	server_stay
	client netem_plain
	server netem_plain
	_version=$1
	mount_nfs "$1" "$options"
	truncate -s 1G "$MNT/victim"
	load_start
}

# Ends a test that is stuck in one fault, which a soak's own timeout would take hours to do.
_watch() {
	local name status=0
	while ((status == 0)); do
		read -rt $((90 * SLOW)) name || status=$?
	done
	((status > 128)) || return 0
	echo "FAIL: stuck for $((90 * SLOW)) s"
	_show_blocked_tasks
	server _show_blocked_tasks || true
	kill -KILL $$
}

_show_blocked_tasks() {
	echo _8w >/proc/sysrq-trigger
}

# Compares all that the load has written with the server's copy, and starts it afresh.
faults_verify() {
	_compare
	rm -r "$TMP/load"
	load_start
}

# Reading the files at the server recalls their delegations. A recall on a connection that the client
# has left would hold that up for a whole lease, and only the Rust server finds such a connection out.
_compare() {
	if [[ $_version == 4.[12] && $SERVER_MODULE == rs ]]; then
		_await _callbacks_arrive
	elif [[ $_version == 4.[12] ]]; then
		load_finish
		drop_caches
	fi
	load_stop
}

_callbacks_arrive() {
	local remote live
	live=$(rdma resource show cm_id)
	for remote in $(server _callback_peers); do
		[[ $live == *" src-addr $remote "* ]] || return 1
	done
	server callbacks_are_up
}

_callback_peers() {
	sed -n 's/.* remote=\([^ ]*\) .* callbacks=1.*/\1/p' /sys/kernel/debug/rpcrdma_rs/connections
}

faults_end() {
	local name
	_compare
	umount_nfs
	wait_until 20 rdma_is_idle
	exec {_heartbeat}>&-
	printf '%-20s %5s %15s %13s\n' fault count 'slowest I/O, ms' 'most connects'
	for name in $(faults_known); do
		[[ -z ${_count[$name]:-} ]] || printf '%-20s %5d %15d %13d\n' \
			"$name" "${_count[$name]}" "${_slowest[$name]}" "${_most_connects[$name]}"
	done
}

# fault NAME/END NUMBER: afterwards I/O must go on, and there must have been no storm.
fault() {
	local start=${EPOCHREALTIME/./} before waited _grace=0
	echo "$1" >&"$_heartbeat"
	printf '%s %d: ' "$1" "$2"
	_read_connects
	before=$_connects _connects_before=$_connects
	_mended=
	"fault_${1%/*}" "${1#*/}" "$2"
	_mend
	_await_io
	waited=$(((${EPOCHREALTIME/./} - _mended) / 1000))
	_read_connects
	_connects=$((_connects - before))
	echo "$(((_mended - start) / 1000)) ms, then I/O in $waited ms; $_connects connects"
	((_connects <= 8)) || fail "$_connects connects for one fault"

	_count[$1]=$((${_count[$1]:-0} + 1))
	((waited < ${_slowest[$1]:-0})) || _slowest[$1]=$waited
	((_connects < ${_most_connects[$1]:-0})) || _most_connects[$1]=$_connects
}

# Notes that the fault is over, unless that is known.
_mend() {
	_mended=${_mended:-${EPOCHREALTIME/./}}
}

# Sets $_connects to what "xprt_stat connects" prints.
_read_connects() {
	local lines line
	_connects=0
	mapfile -t lines </proc/self/mountstats
	for line in "${lines[@]}"; do
		case $line in
		?xprt:*)
			# shellcheck disable=SC2086
			set -- $line
			_connects=$((_connects + $5))
			;;
		?per-op*) break ;;
		esac
	done
}

_has_reconnected() {
	_read_connects
	((_connects > _connects_before))
}

# _await COMMAND...: like wait_until, and sees to dead devices if it takes a while. A fault may
# add $_grace seconds to its limit.
_await() {
	local start=$SECONDS checked=$SECONDS limit=$((40 * SLOW + ${_grace:-0}))
	until "$@"; do
		((SECONDS - start <= limit)) || fail "still false after $limit s: $*"
		if ((SECONDS - checked > 2 * SLOW)); then
			((${_grace:-0} == 0)) || echo waiting >&"$_heartbeat"
			_revive
			server _revive
			checked=$SECONDS
		fi
		nap 0.05
	done
}

# The fault is over, and must have cost a connection.
_await_reconnect() {
	_mend
	_await _has_reconnected
}

# Each of the three writers begins a transfer, and verifies it.
_await_io() {
	local writer
	: >"$TMP/load/progress"
	for writer in 0 1 2; do
		_await load_progress_is "*$writer*$writer*"
	done
}
