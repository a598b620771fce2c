# Unit tests (tests/unit), the verbs programs that end-to-end tests run (tests/programs),
# the makers of their inputs (tests/tools), and the runner. T picks tests by name: make test T=decode

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(BUILD)/obj/unit-support.a
PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/programs/*.c))
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c)) $(BUILD)/bench/traffic
PROGRAM_SUPPORT := $(BUILD)/obj/program-support.a
TEST_JOBS ?= 2
# Debian's pytest is for Debian's Python, which need not be the first on PATH.
TEST_PYTHON = $(or $(firstword $(foreach python,$(PYTHON) /usr/bin/python3,\
	$(shell $(python) -c 'import xdist' 2>/dev/null && echo $(python)))),\
	$(error pytest and its xdist plugin are missing. Run 'make setup test'))
PYTEST = $(TEST_PYTHON) -m pytest
RUN_TESTS = MLX5TRACE_BUILD=$(abspath $(BUILD)) $(PYTEST)
SELECTED = $(if $(T),-k '$(subst $() , or ,$(strip $(T)))')

$(UNIT_SUPPORT): $(call objects,$(wildcard tests/unit/lib/*.c))
$(PROGRAM_SUPPORT): $(call objects,$(wildcard tests/programs/lib/*.c))
$(UNIT_SUPPORT) $(PROGRAM_SUPPORT):
	$(call show,AR) rm -f $@; $(AR) qcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/tests/unit/lib/select.o \
		$(UNIT_SUPPORT) $(CORE)
	$(call show,LD) $(CC) $(MT_LDFLAGS) $^ $(MT_LIBS) -lcmocka -o $@

$(BUILD)/tests/unit/test_unwind: $(call objects,capture/shim/unwind.c capture/shim/cfi.c)

$(BUILD)/tests/programs/%: $(BUILD)/obj/tests/programs/%.o $(PROGRAM_SUPPORT)
	$(call show,LD) $(CC) $(MT_LDFLAGS) $^ -libverbs -lmlx5 -ldl -o $@

$(BUILD)/tests/tools/%: $(BUILD)/obj/tests/tools/%.o $(CORE)
	$(call show,LD) $(CC) $(MT_LDFLAGS) $^ $(MT_LIBS) -o $@

.PHONY: test test-build
test-build: all $(UNIT_TESTS) $(PROGRAMS) $(TOOLS)

test: test-build
	@$(RUN_TESTS) tests/unit tests/e2e -n $(TEST_JOBS) $(SELECTED)
