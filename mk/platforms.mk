# Tests that need more than `make test` does: a browser, an installation, clang and Arm.

ARM_BUILD := $(BUILD)/aarch64
ARM_ROOT := $(abspath $(BUILD))/aarch64-libraries
ARM_LIBS := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
ARM_RPATH := $(ARM_LIBS):$(ARM_ROOT)/lib/aarch64-linux-gnu
ARM_EMULATOR := qemu-aarch64 -L /usr/aarch64-linux-gnu

.PHONY: test-browser test-install test-clang test-arm
test-browser: test-build
	@$(RUN_TESTS) tests/browser $(SELECTED)

test-install:
	@$(RUN_TESTS) tests/install $(SELECTED)

test-clang:
	@$(MAKE) -s BUILD=$(BUILD)/clang CC=clang CFLAGS="-O1 -Werror" all \
		$(UNIT_TESTS:$(BUILD)/%=$(BUILD)/clang/%)
	@MLX5TRACE_BUILD=$(abspath $(BUILD))/clang $(PYTEST) tests/unit

$(ARM_ROOT)/done: scripts/arm-sysroot.sh
	@rm -rf $(@D); scripts/arm-sysroot.sh $(@D); test -e $(ARM_LIBS)/libzstd.so && touch $@

# All is built, which also shows that libpcap and libdw are optional.
test-arm: $(ARM_ROOT)/done
	@PKG_CONFIG_LIBDIR=$(ARM_LIBS)/pkgconfig PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) \
		$(MAKE) -s BUILD=$(ARM_BUILD) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
		CPPFLAGS="-isystem $(ARM_ROOT)/usr/include" CFLAGS="-O1 -Werror" \
		LDFLAGS="-L$(ARM_LIBS) -Wl,--disable-new-dtags,-rpath,$(ARM_RPATH)" \
		WITH_PCAP=0 WITH_DW=0 EMULATOR="$(ARM_EMULATOR)" \
		all $(UNIT_TESTS:$(BUILD)/%=$(ARM_BUILD)/%)
	@MLX5TRACE_BUILD=$(abspath $(ARM_BUILD)) MLX5TRACE_EMULATOR="$(ARM_EMULATOR)" \
		$(PYTEST) tests/unit $(SELECTED)
