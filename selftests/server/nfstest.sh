#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: nfstest_rdma finds no fault in the packets
# cases: 4.1-sample 4.1 3
# timeout: 300
# slow: yes

version=${CASE%-sample} path=/ tests=all least=100 status=0
[[ $version != 3 ]] || path=$EXPORT
# A Reply chunk, a Write chunk and a Read chunk.
[[ $CASE == "$version" ]] || tests=basic03,read03,write03 least=50

# It signals the shell that it starts tcpdump with, hence the exec.
HOSTNAME=client python3 -u "$SELFTESTS/server/run_nfstest.py" --runtest "$tests" \
	--server "$SERVER" --export "$path" --nfsversion "$version" --mtpoint "$MNT" \
	--interface eth0 --client-ipaddr "$CLIENT" --tmpdir "$TMP" --iodelay 0 \
	--tcpdump 'exec tcpdump --immediate-mode -Z root' --tbsize 32k --trcdelay 0.5 \
	--notty --verbose none 2>&1 | tee report | grep --line-buffered -v 'PASS: ' || status=$?

# It expects one short Write to finish a segment, and the C server writes a listing's last 8 bytes apart.
excused=0
[[ $PAIR/$version != rs-c/3 ]] || excused=$(awk '
	/FAIL: RDMA_WRITE_Only should have correct payload size/ && $(NF - 2) - $NF == 8 { n++ }
	END { print n + 0 }' report)
expect_match verdict "$(<report)" "[0-9]+ tests \\(([0-9]+) passed, $excused failed"
expect 'checks passed' "${BASH_REMATCH[1]}" -ge "$least"
((excused)) || expect 'exit status' "$status" = 0
mount_nfs
