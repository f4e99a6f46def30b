# SPDX-License-Identifier: GPL-2.0
# The model of a client, a server and their device, with more seeds than `make test` gives it.

.PHONY: model

SEEDS ?= 2000

HELP += HELP_model
HELP_model := make model       seeded schedules on a simulated device (SEEDS=2000, or SEED=n)

model:
	@$(LAB) exec --set test env SEEDS='$(SEEDS)' SEED='$(SEED)' RUST_BACKTRACE=1 \
		bash selftests/unit/model.sh
