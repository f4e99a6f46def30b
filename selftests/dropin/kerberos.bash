# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A Kerberos realm on the server, and gssd on the client.

# A checksum of the second is 12 bytes shorter.
long=aes256-cts-hmac-sha384-192 short=aes128-cts-hmac-sha1-96

kerberos_environment() {
	export KRB5_CONFIG=$SHARE/krb5.conf KRB5_KDC_PROFILE=$SHARE/krb5.conf
	export KRB5_KTNAME=$SHARE/$ROLE.keytab KRB5RCACHETYPE=none
}

start_realm() {
	local host
	kerberos_environment
	kdb5_util create -s -P "$SRANDOM" >/dev/null
	for host in client server; do
		printf '%s\n' "addprinc -randkey nfs/$host" "ktadd -k $SHARE/$host.keytab nfs/$host"
	done | kadmin.local >/dev/null
	krb5kdc
	rpc.svcgssd -p nfs/server@LAB.TEST
	rpc.idmapd -S
	exportfs -o sec=krb5:krb5i:krb5p,rw,insecure,no_subtree_check,fsid=0 "*:$EXPORT"
}

# start_gssd ENCTYPE: new contexts have keys of that type.
start_gssd() {
	if [[ -n ${gssd:-} ]]; then
		kill "$gssd"
		wait "$gssd" || true
	fi
	mkdir -p /etc/nfs.conf.d
	printf '[gssd]\nallowed-enctypes=%s\n' "$1" >/etc/nfs.conf.d/enctypes.conf
	rpc.gssd -f -M -k "$KRB5_KTNAME" 7<&- 8<&- &
	gssd=$!
	wait_until 20 gssd_listens
	rm /etc/nfs.conf.d/enctypes.conf
}

gssd_listens() {
	[[ $(ls -l "/proc/$gssd/fd") == *clntXX/gssd* ]]
}

# Exports to the three flavours.
kerberos_start() {
	cat >"$SHARE/krb5.conf" <<-EOF
		[libdefaults]
		default_realm = LAB.TEST
		dns_canonicalize_hostname = false
		qualify_shortname = ""
		rdns = false
		[realms]
		LAB.TEST = {
		kdc = $SERVER
		database_name = /tmp/server/principals
		key_stash_file = /tmp/server/stash
		supported_enctypes = $long:normal $short:normal
		}
	EOF
	kerberos_environment
	modprobe rpcsec_gss_krb5 &
	server modprobe rpcsec_gss_krb5
	wait $!
	server start_realm
}
