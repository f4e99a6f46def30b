# SPDX-License-Identifier: GPL-2.0
# What the tests of rcat share.

# listen INPUT ARGUMENT...: starts "rcat -s" at this end, writing to $TMP/received.
listen() {
	rm -f "$TMP"/listen.{log,status}
	{
		rcat -s "${@:2}" <"$1" >"$TMP/received" 2>"$TMP/listen.log" &
		echo $! >"$TMP/listen.pid"
		status=0
		wait $! || status=$?
		echo "$status" >"$TMP/listen.status"
	} &>/dev/null &
	wait_until 10 grep -qs listening "$TMP/listen.log"
}

# listener_ends STATUS [REGEX]: it exits with this status, and this in its messages.
listener_ends() {
	wait_until 30 test -s "$TMP/listen.status"
	[[ $(<"$TMP/listen.status") == "$1" && $(<"$TMP/listen.log") =~ ${2:-} ]] ||
		fail "the listener: status $(<"$TMP/listen.status"), $(<"$TMP/listen.log")"
}

# rcat_fails REGEX ARGUMENT...: exits with status 1 and such a message.
rcat_fails() {
	local status=0
	rcat -q "${@:2}" 2>"$TMP/error" || status=$?
	expect_match "rcat ${*:2}" "$status $(<"$TMP/error")" "^1 .*$1"
}

# $TMP/open becomes an input that neither ends nor yields anything.
open_input() {
	mkfifo "$TMP/open"
	sleep 1000 <>"$TMP/open" &>/dev/null &
}

# is_listening PORT: a program at this end listens there for RDMA connections.
is_listening() {
	[[ $(rdma resource show cm_id | grep LISTEN) == *":$1"* ]]
}
