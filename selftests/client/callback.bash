# SPDX-License-Identifier: GPL-2.0
# Delegations and their recalls, on an NFSv4.1 mount.

# delegate NAME: makes the file on the server, and holds it open with a delegation.
delegate() {
	local held
	server touch "$EXPORT/$1"
	# shellcheck disable=SC2034
	exec {held}<"$MNT/$1"
	server is_delegated "$1" || fail "no delegation for $1"
}

# is_delegated NAME. On the server.
is_delegated() {
	grep -q "type: deleg.*filename: .*[\"/]$1\"" <<<"$(client_states)"
}

# recall NAME: starts the recall, and does not wait for the delegation. On the server.
recall() {
	refuse dd if=/dev/null of="$EXPORT/$1" oflag=nonblock conv=nocreat,notrunc 2>/dev/null
}

# The recalls that the client has answered, since "trace_start nfsd:nfsd_cb_recall_done". On the
# server.
recalls_answered() {
	grep -c 'nfsd_cb_recall_done: .* status=0' /sys/kernel/tracing/trace || true
}

has_answers() {
	(($(recalls_answered) >= $1))
}
