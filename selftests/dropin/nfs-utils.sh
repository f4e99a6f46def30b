#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: mountstats, nfsiostat and node_exporter read the transport's line
# pairs: rs-rs rs-c

mount_nfs 3
round_trip 3M
declare -A ours
xprt_read ours

expect_match mountstats "$(mountstats --rpc "$MNT")" \
	"${ours[sends]} RPC requests sent, ${ours[receives]} RPC replies received \(0 XIDs not found\)"

report=$(mountstats --xprt "$MNT")
echo "$report"
expect_match 'Read segments' "$report" "Read segments: ${ours[read_segments]}\b"
expect_match 'Write segments' "$report" "Write segments: ${ours[write_segments]}\b"
expect_match MRs "$report" "Allocated MRs: ${ours[mrs_allocated]}\b"

# Its first figure is the transport's sends per second of the mount's age.
report=$(nfsiostat "$MNT")
expect_match nfsiostat "$report" 'ops/s +rpc bklog[[:space:]]+[0-9.]*[1-9][0-9.]* '
expect_match 'KiB per WRITE' "$report" 'write:[^0-9]+[0-9.]+ +[0-9.]+ +1024\.'

scrape() {
	python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' \
		http://127.0.0.1:9100/metrics >metrics 2>/dev/null
}

prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --web.disable-exporter-metrics \
	--collector.disable-defaults --collector.mountstats --log.level=warn &
wait_until 30 scrape
xprt_read ours
for counter in sends receives; do
	expect_match "node_exporter's $counter" "$(grep "^node_mountstats_nfs_transport_$counter" metrics)" \
		"[{,]protocol=\"rdma\".*} ${ours[$counter]}$"
done
