# SPDX-License-Identifier: GPL-2.0

obj-m        := rpcrdma_rs.o
rpcrdma_rs-y := crate.o sys/shim.o sys/events.o
targets      += sys/generated.rs
clean-files  := sys/generated.rs

ccflags-y    += -I$(src)/sys

# The module, the packages and the tools have one version.
rrs_version  := $(shell sed -n 's/^version = "\(.*\)"/\1/p' $(dir $(lastword $(MAKEFILE_LIST)))tools/Cargo.toml)
CFLAGS_sys/shim.o += -DRRS_VERSION='"$(rrs_version)"'

# DMA_AUDIT=1 checks every use of a DMA mapping; see Documentation/strategies.md. Kernels that are
# built to find bugs get it by default.
DMA_AUDIT    ?= $(if $(CONFIG_KASAN)$(CONFIG_DMA_API_DEBUG),1)
rustflags-y  += $(if $(filter 1,$(DMA_AUDIT)),--cfg dma_audit)

# The kernel's bindings have neither sunrpc nor RDMA, and its bindgen rule is not visible here.
# Layouts depend on the configuration, so the output is never kept.
export RPCRDMA_RS_BINDINGS := $(abspath $(obj)/sys/generated.rs)

# libclang needs only the options that bear on declarations and layout.
bindings_cflags = $(filter-out -f% -m% -g% -W% -pg --param% asan-%,$(c_flags)) \
	$(filter -Wp$(comma)% -fms-% -fshort-% -funsigned-char -m32 -m64 -m%-endian \
		 -mfentry -fcf-protection% -frandomize-layout%,$(c_flags)) \
	--target=$(shell $(CC) $(CLANG_FLAGS) -dumpmachine) -w -fno-builtin -D__BINDGEN__ -DMODULE

quiet_cmd_bindings = BINDGEN $@
      cmd_bindings = $(BINDGEN) $< $(shell grep '^--' $(src)/sys/bindgen_parameters | sed "s/.*/'&'/") \
	-o $@ -- $(bindings_cflags)

$(obj)/sys/generated.rs: $(src)/sys/shim.c $(src)/sys/bindgen_parameters FORCE
	$(call if_changed_dep,bindings)

# A module cannot list an object of its own name, so the crate's object has another. The rule must
# be a static pattern rule: Kbuild finds the module's name through the stem.
$(obj)/crate.o: $(obj)/%.o: $(src)/rpcrdma_rs.rs $(obj)/sys/generated.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)
