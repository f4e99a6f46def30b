#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: tshark decodes a captured run as RPC-over-RDMA, with nothing malformed
# slow: yes

# shellcheck disable=SC2016
server_sh 'mkdir "$EXPORT/directory"; touch "$EXPORT/directory/"{1000..1400}'
capture_start capture
for version in 3 4.2; do
	mount_nfs "$version"
	# tshark misreads a READ in a Write chunk if its length is not a multiple of 4.
	for size in 101 70004; do
		round_trip "$size"
	done
	ls "$MNT/directory" >/dev/null
	if [[ $version == 4.2 ]]; then
		setfattr -n user.long -v "$(printf '%040000d' 0)" "$MNT/directory"
	fi
	umount_nfs
done
capture_stop

tshark -n -2 -r capture -Y 'udp.port == 4791 && (rpcordma || nfs || _ws.malformed)' \
	-T fields -E occurrence=f -e rpcordma.msg_type -e rpcordma.reads_count \
	-e rpcordma.writes_count -e rpcordma.reply_count -e rpc.programversion -e _ws.malformed \
	-e frame.number -e rpcordma.fragment.too_long_fragment >decoded 2>errors || fail "$(<errors)"
count() {
	awk -F '\t' "$1 { n++ } END { print n + 0 }" decoded
}
# shellcheck disable=SC2016
{
	# The C server fills a Reply segment with several Writes. tshark lays one over another if they
	# start less than a packet apart, and notes that.
	malformed='$6 != ""'
	[[ $PAIR != rs-c ]] || malformed+=' && !($1 == 1 && $8 != "")'
	[[ $(count "$malformed") == 0 ]] || {
		cp capture "$OUT/malformed.pcap"
		fail "malformed frames, kept in build/out/malformed.pcap: $(awk -F '\t' "$malformed" decoded)"
	}
	expect RDMA_MSG "$(count '$1 == "0"')" -ge 50
	expect RDMA_NOMSG "$(count '$1 == "1"')" -ge 2
	expect 'other message types' "$(count '$1 > 1')" = 0
	expect 'Read lists' "$(count '$2 > 0')" -ge 3
	expect 'Write lists' "$(count '$3 > 0')" -ge 4
	expect 'Reply chunks' "$(count '$4 > 0')" -ge 4
	expect 'NFSv3 messages' "$(count '$5 == 3')" -ge 20
	expect 'NFSv4 messages' "$(count '$5 == 4')" -ge 20
}
