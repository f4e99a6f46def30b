#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kselftest: a killed task's pages are fenced without LOCAL_INV where that is no fence, or is missing
# pairs: rs-rs
# cases: hfi1 hns
# slow: yes
# disk: yes
# nfsd: no
# modules: devices

# shellcheck source=selftests/devices/devices.bash
. "$SELFTESTS/devices/devices.bash"

device_like "$CASE"
# shellcheck source=selftests/client/abandon.bash
. "$SELFTESTS/client/abandon.bash"

ended="lost: an abandoned call's memory had to be taken back"
if [[ $CASE == hfi1 ]]; then
	log_has "$ended"
else
	refuse log_has "$ended"
	expect 'MRs that the client fenced' "$(xprt_stat local_invalidations)" \
		-gt "${before[local_invalidations]}"
fi
# On hns it is the server that ends it, when it finds the key gone.
expect connects "$(xprt_stat connects)" -gt 1
expect 'requests beyond the profile' "$(device_status refused)" = 0
