#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: small Kerberos calls do not overtake deep WRITEs so far that those leave the GSS window
# pairs: rs-rs c-rs
# cases: 1 4
# slow: yes
# timeout: 180

# shellcheck source=selftests/dropin/kerberos.bash
. "$SELFTESTS/dropin/kerberos.bash"

kerberos_start
start_gssd $long
# shellcheck disable=SC2016
server_sh 'truncate -s 16M "$EXPORT"/{w,r}; chmod 666 "$EXPORT"/{w,r}
	trace_start rpcgss:rpcgss_svc_seqno_low'
mount_nfs 3 "sec=krb5,nconnect=$CASE"
timeout -s KILL $((40 * SLOW)) fio --thread --ioengine=libaio --direct=1 --size=16M --time_based \
	--runtime=10 --fallocate=none --output=report --scramble_buffers=0 --zero_buffers --invalidate=0 \
	--name=w --filename="$MNT/w" --rw=write --bs=1M --iodepth=96 \
	--name=r --filename="$MNT/r" --rw=randread --bs=4k --iodepth=32
expect 'READs, of which a window has 128' "$(rpc_count READ)" -gt 128
expect 'calls that fell out of the window' "$(server trace_stop | wc -l)" = 0
expect connects "$(xprt_stat connects)" = "$CASE"
rm "$SHARE"/{krb5.conf,*.keytab}
