#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: rcat speaks mooshika's format: with RCAT_ORIGINAL if given, else with rcat --plain
# pairs: none-none
# needs: tools
# nfsd: no
# proof: none

# shellcheck source=selftests/tools/rcat.bash
. "$SELFTESTS/tools/rcat.bash"

# It gets no -b: mooshika's rcat refuses every size if errno happens to be set when it starts.
other() {
	if type -P rcat-original >/dev/null; then rcat-original "$@"; else rcat --plain "$@"; fi
}
# other_listens INPUT PORT
other_listens() {
	other -s -p "$2" <"$1" >"$TMP/received" 2>/dev/null &
	wait_until 10 is_listening "$2"
}
has_received() {
	cmp "$1" "$TMP/received"
}
echo "the other end: $(other -@ 2>&1 || true)"

# The opcode and payload size of each packet on a reliable connection, but for its own ACKs.
packets() {
	perl -e 'undef $/; $_ = <STDIN>;
		for ($at = 24; $at < length; $at += 16 + $size) {
			$size = unpack "L", substr $_, $at + 8, 4;
			($type, $protocol, $from, $port, $length, $opcode, $flags) =
				unpack "x12 n x9 C x5 C x6 n n x2 C C", substr $_, $at + 16, 44;
			next unless $type == 0x800 && $protocol == 17 && $port == 4791;
			next if $opcode == 17 || $opcode >= 32;
			print "$from:$opcode:", $length - 24 - ($flags >> 4 & 3), "\n";
		}' <"$1" | uniq | xargs
}

{ head -c 2048 /dev/urandom && printf '\0'; } >"$SHARE/data"
server open_input
server other_listens /tmp/server/open 1235
capture_start wire.pcap
rcat -qc "$SERVER" -b 1k <"$SHARE/data"
capture_stop
server has_received "$SHARE/data"
# Opcode 4 is Send Only. The last two messages share the NUL.
expect "host:opcode:bytes" "$(packets wire.pcap)" = "1:4:1024 2:4:1 1:4:1023 2:4:1 1:4:2 2:4:1"

# Neither a receiver nor a download needs a flag, and both take more than one block.
random_file "$SHARE/data" 1100000
server listen /dev/null -p 1236
other -c "$SERVER" -p 1236 <"$SHARE/data"
server listener_ends 0
server has_received "$SHARE/data"

server other_listens "$SHARE/data" 1237
rcat -qc "$SERVER" -p 1237 </dev/null >received
has_received "$SHARE/data"
