#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: rcat's exit status and message tell of a killed peer and of every lost byte
# pairs: none-none
# needs: tools
# nfsd: no
# proof: none
# slow: yes

# shellcheck source=selftests/tools/rcat.bash
. "$SELFTESTS/tools/rcat.bash"

# signal_receiver SIGNAL: once data flows.
signal_receiver() {
	wait_until 10 test -s "$TMP/received"
	kill -s "$1" "$(<"$TMP/listen.pid")"
}

random_file data 20000
open_input

status=0
rcat 2>/dev/null || status=$?
expect "status without a role" "$status" -eq 22

{
	rcat_fails 'connect: nothing listens' -c "$SERVER"
	expect "input left unread" "$(wc -c)" -eq 20000
} <data

listen /dev/null -b 4k
rcat_fails 'same -b' -c "$CLIENT" -b 8k <data
listener_ends 1 'same -b'

listen /dev/null --plain
printf '\0' | rcat_fails 'lone NUL' -c "$CLIENT"
listener_ends 0

# A peer in mooshika's format hangs up before our input comes, or ends.
listen data --plain
{ wait_until 10 test -s listen.status && echo late; } |
	rcat_fails 'not delivered: 5 bytes' -c "$CLIENT" >/dev/null
listen data --plain
rcat_fails 'the input has not ended' -c "$CLIENT" -w "$SLOW" <open >/dev/null

# A receiver that cannot write does not acknowledge.
ln -sf /dev/full received
listen /dev/null
rcat_fails 'not delivered: 20000 bytes' -c "$CLIENT" <data
listener_ends 1 'write standard output: No space left'
rm received

# A killed sender, whose counters are live on its socket until then.
listen /dev/null
cat data open | rcat -qc "$CLIENT" -D "$TMP/stats." &
sender=$!
wait_until 10 cmp -s data received
expect_match "live counters" "$(perl -MIO::Socket::UNIX -e \
	'print readline IO::Socket::UNIX->new($ARGV[0])' "$TMP/stats.$sender")" 'tx_bytes=20000'
kill -KILL "$sender"
listener_ends 1 'left before the end of its input'

# A killed receiver, on the other machine.
server listen /dev/null -b 4k
rcat_fails 'not delivered' -c "$SERVER" -b 4k </dev/zero &
sender=$!
server signal_receiver KILL
wait "$sender"

# A receiver that stops reading.
listen /dev/null -b 4k
rcat_fails 'no acknowledgement in' -c "$CLIENT" -b 4k -w "$((2 * SLOW))" </dev/zero &
sender=$!
signal_receiver STOP
wait "$sender"
kill -CONT "$(<listen.pid)"
listener_ends 1

rm received
listen open -i 0.3
rcat_fails 'left before the end' -c "$CLIENT" <open
listener_ends 1 'no traffic in 300ms'

listen /dev/null
expect_match progress "$(script -qec "rcat -c $CLIENT <data" /dev/null </dev/null)" \
	'sent 19.5 KiB, received 0 B, [0-9.]+ .i?B/s'
listener_ends 0
[[ $(<listen.log) != *sent* ]] || fail "progress went to a file: $(<listen.log)"
