# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Reaching the server and the host from the client, without the test network.

# _ask PID-NUMBER VERB: returns the status that the host answers with.
_ask() {
	local status answer pipe=$LAB_STATE/${1%-*}
	[[ -p $pipe ]] || mkfifo "$pipe"
	exec {answer}<>"$pipe"
	echo "ask $1 $2" >"$LAB_STATE/to-host"
	read -r -u "$answer" status
	exec {answer}>&-
	return "$status"
}

# server COMMAND...: runs a program or any shell function on the server, and gives its
# output and status when it ends. It has no input and none of the caller's variables.
# What it leaves in the background runs until the test ends.
server() {
	local id=$BASHPID-$SRANDOM status=0 script
	if [[ $ROLE == server ]]; then
		"$@"
		return
	fi
	if [[ -n ${_resident:-} ]]; then
		echo "${*@Q}" >"/share/$id.sh"
		_ask "$id" resident || status=$?
	else
		script="$(declare -f)"$'\n'". /share/settings; strict; ${*@Q}"
		# In one write: the shell's own would cross to the host line by line.
		cat <<<"$script" >"/share/$id.sh"
		_ask "$id" server || status=$?
	fi
	[[ ! -s /share/$id.out ]] || cat "/share/$id.out"
	[[ ! -s /share/$id.err ]] || cat "/share/$id.err" >&2
	return "$status"
}

# Makes "server" several times faster, by keeping a shell there until the power is cut. That shell
# runs one command at a time, and knows only the functions that exist now.
server_stay() {
	server _stay
	_resident=1
}

_stay() {
	local id
	trap - ERR
	set +e
	while read -r id; do
		(
			strict
			# shellcheck source=/dev/null
			. "/share/$id.sh"
		) </dev/null >"/share/$id.out" 2>"/share/$id.err"
		echo "done $id $?" >"$LAB_STATE/to-host"
	done <>"$LAB_STATE/resident" &
}

# server_sh SCRIPT [ARGUMENT...]: the same for shell text, which finds its arguments in "$@".
server_sh() {
	server _evaluate "$@"
}

_evaluate() {
	local script=$1
	shift
	eval "$script"
}

# client COMMAND...: runs it here. With "server", this lets a test loop over both ends.
client() {
	"$@"
}

# Cuts the server's power. Only an export on a disk ("disk: yes") survives.
server_power_off() {
	_resident=
	_ask "$BASHPID-$SRANDOM" power-off
}

# Returns when the server is set up again as it was at the start of the test.
server_power_on() {
	_ask "$BASHPID-$SRANDOM" power-on
}
