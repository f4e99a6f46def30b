#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a reply that must be retransmitted is not overwritten by its thread's next reply
# pairs: rs-rs

# NFSv3's GETACL is the reply that fills pages without telling sunrpc. Two such ACLs take two pages.
create() {
	mkdir "$EXPORT/$1"
	seq -f 'user:%g:r--' "${1}001" "${1}300" | sed 'p; s/^/default:/' |
		setfacl --modify-file=- "$EXPORT/$1"
}

# acl_of DIRECTORY
acl_of() {
	getfacl --omit-header --absolute-names --numeric "$1"
}

has_taken() {
	(($(svc_counter recv) >= $1))
}

server_stay
server rpc.nfsd 1
names=(1 2 3 4)
for name in "${names[@]}"; do server create "$name"; done
mount_nfs 3 actimeo=600
stat "${names[@]/#/$MNT/}" >/dev/null

calls=$(server svc_counter recv)
# Acknowledgements still pass.
nft 'table inet replies { chain input { type filter hook input priority 0;
	udp dport 4791 meta length > 1000 drop; }; }'
readers=()
for name in "${names[@]}"; do
	acl_of "$MNT/$name" >"acl.$name" &
	readers+=($!)
done
server wait_until 8 has_taken $((calls + ${#names[@]}))
nft delete table inet replies
for reader in "${readers[@]}"; do wait "$reader"; done
for name in "${names[@]}"; do server acl_of "$EXPORT/$name" | cmp - "acl.$name"; done
expect connects "$(xprt_stat connects)" = 1
