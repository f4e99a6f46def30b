#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: the tools ask again for a neighbour that has not answered, until their timeout
# pairs: none-none
# needs: tools
# nfsd: no
# proof: none
# slow: yes

# shellcheck source=selftests/tools/rcat.bash
. "$SELFTESTS/tools/rcat.bash"

has_asked() {
	[[ $(ip neighbour show "$SERVER") =~ INCOMPLETE|FAILED ]]
}

server listen /dev/null
# The kernel asks once, and gives up.
setting=/proc/sys/net/ipv4/neigh/eth0/mcast_solicit
usual=$(<$setting)
echo 1 >$setting
black_hole
ip neighbour flush dev eth0
rcat_fails 'resolve address: no answer in 500ms' -c "$SERVER" -w 0.5 </dev/null

ip neighbour flush dev eth0
echo greeting | rcat -qc "$SERVER" &
sender=$!
wait_until 10 has_asked
heal
wait "$sender"
echo "$usual" >$setting
server listener_ends 0
expect received "$(server cat /tmp/server/received)" = greeting
