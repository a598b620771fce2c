# The tests under sanitizers, and the fuzzers. make test-fuzz FUZZ_SECONDS=600 T=log

FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 0
THREADED_TESTS := $(wildcard tests/unit/test_*ring*.c)

.PHONY: test-asan test-tsan test-fuzz fuzzers

test-asan:
	@$(MAKE) -s BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS="-O1 -g1" test

test-tsan:
	@$(MAKE) -s BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS="-O1 -g1" \
		$(THREADED_TESTS:%.c=$(BUILD)/tsan/%)
	@MLX5TRACE_BUILD=$(abspath $(BUILD))/tsan $(PYTHON) tests/run.py unit \
		$(addprefix -k ,$(basename $(notdir $(THREADED_TESTS))))

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(CORE)
	$(call show,LD) $(CC) $(MT_LDFLAGS) -fsanitize=fuzzer $^ $(MT_LIBS) -o $@

fuzzers: $(FUZZERS)

test-fuzz:
	@$(MAKE) -s BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined \
		CFLAGS="-O1 -g1 -fsanitize=fuzzer-no-link" fuzzers
	@FUZZ_SECONDS=$(FUZZ_SECONDS) FUZZ_ONLY=$(T) MLX5TRACE_BUILD=$(abspath $(BUILD))/fuzz \
		$(PYTHON) tests/run.py fuzz
