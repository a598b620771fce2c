# Compiler flags, the command, and the preload libraries.

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
# clang also warns of { NULL }, and of a member that holds one of the kernel's open-ended structures.
CLANG_WARNINGS := -Wno-missing-field-initializers -Wno-gnu-variable-sized-type-not-at-end
CC_WARNINGS := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),$(CLANG_WARNINGS))

have = $(shell $(PKG_CONFIG) --exists $(1) && echo 1 || echo 0)
WITH_PCAP ?= $(call have,libpcap)
WITH_DW ?= $(call have,libdw)
WITH_PCAP := $(WITH_PCAP)
WITH_DW := $(WITH_DW)
READER_PACKAGES := libzstd $(if $(filter 1,$(WITH_PCAP)),libpcap)
PACKAGES := $(READER_PACKAGES) libibverbs $(if $(filter 1,$(WITH_DW)),libdw)

SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
MT_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE -DMT_VERSION='"$(VERSION)"' \
	-DMT_WITH_PCAP=$(WITH_PCAP) -DMT_WITH_DW=$(WITH_DW) \
	$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null) $(CPPFLAGS)
MT_CFLAGS := -std=c11 -pthread -fPIC -fvisibility=hidden $(WARNINGS) $(CC_WARNINGS) \
	$(SANITIZE_FLAGS) $(CFLAGS)
MT_LDFLAGS := -pthread -Wl,--as-needed $(SANITIZE_FLAGS) $(LDFLAGS)
MT_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -ldl -lm

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
show = $(if $(V),,@printf '  %-4s %s\n' $(1) $@;) mkdir -p $(@D);

SHIM_SOURCES := $(call sources,capture/shim)
SIM_SOURCES := $(call sources,sim)
CLI_SOURCES := $(call sources,cli)
CORE_SOURCES := $(filter-out $(SHIM_SOURCES),\
	$(call sources,base hw trace capture decode analyze output replay doctor))

# What every entry passes through is optimized across files, in the command alone, since that takes
# some seconds a link. The objects hold ordinary code too, for the tests and the library.
WITH_LTO ?= $(if $(CC_WARNINGS)$(SANITIZE),0,1)
LTO_SOURCES := base/hist.c hw/cqe.c hw/wqe.c decode/clock.c decode/entry.c decode/request.c \
	$(addprefix decode/join/,connection.c inference.c join.c match.c pending.c prefetch.c \
		receiver.c sender.c) \
	$(addprefix analyze/stats/,adding.c analysis.c busy.c progress.c ranks.c row.c sample.c \
		shape.c tables.c)
ifeq ($(WITH_LTO),1)
$(call objects,$(LTO_SOURCES)): private LTO_FLAGS := -flto -ffat-lto-objects
MT_LDFLAGS += -fno-lto
endif

CORE := $(BUILD)/obj/core.a
COMMAND := $(BUILD)/bin/mlx5trace
SHIM := $(BUILD)/lib/mlx5trace/libmlx5trace-shim.so
SIM := $(BUILD)/lib/mlx5trace/libmlx5trace-sim.so

.PHONY: all clean FORCE
all: $(COMMAND) $(SHIM) $(SIM)

# Rewritten only when the flags change, as when a library has been installed since the last build.
$(BUILD)/flags: export FLAGS := $(CC) $(MT_CPPFLAGS) $(MT_CFLAGS) $(MT_LDFLAGS)
$(BUILD)/flags: FORCE
	@$(PKG_CONFIG) --exists $(PACKAGES) || \
		{ echo "Missing one of: $(PACKAGES). Run 'make setup'." >&2; exit 1; }
	@mkdir -p $(@D); echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call show,CC) $(CC) $(MT_CPPFLAGS) $(MT_CFLAGS) $(LTO_FLAGS) -MMD -MP -c $< -o $@

$(CORE): $(call objects,$(CORE_SOURCES))
	$(call show,AR) rm -f $@; $(AR) qcs $@ $^

$(COMMAND): $(call objects,$(CLI_SOURCES)) $(CORE)
	$(call show,LD) $(CC) $(subst -fno-lto,-flto=auto,$(MT_LDFLAGS)) $^ $(MT_LIBS) -o $@

# Both are loaded into other people's programs, so they link to libc alone. Binding a symbol at its
# first call would put every vector register on a stack that may be small.
$(SHIM): $(call objects,$(SHIM_SOURCES) base/map.c)
$(SIM): $(call objects,$(SIM_SOURCES))
$(SHIM) $(SIM): $(BUILD)/flags
	$(call show,LD) $(CC) -shared $(MT_LDFLAGS) -Wl,-z,nodelete,-z,now $(filter %.o,$^) -ldl -lc -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
