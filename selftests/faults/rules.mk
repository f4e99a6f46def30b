# SPDX-License-Identifier: GPL-2.0
# The soak; see Documentation/robustness.md.

.PHONY: soak

HELP += HELP_soak
HELP_soak := make soak        random faults under verified I/O (FAULTS=1000, SEED=n, FIRST=1, NFS=4.2)

export SEED FAULTS FIRST NFS

soak:
	@set -- "$${SEED:-$$(date +%s)}" "$${FAULTS:-1000}" "$${FIRST:-1}"; \
	for number; do \
		case $$number in 0* | *[!0-9]* | ???????????*) \
			echo 'SEED, FAULTS and FIRST are whole numbers from 1, of at most ten digits' >&2; \
			exit 2 ;; \
		esac; \
	done; \
	[ "$$3" -le "$$2" ] || { echo 'FIRST is beyond FAULTS' >&2; exit 2; }; \
	$(LAB) vm -H timeout=$$((300 + 10 * $$2)) --case "$${NFS:-4.2}" selftests/faults/soak.sh "$$@"
