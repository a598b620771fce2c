# The tests under sanitizers, and the fuzzers. make test-fuzz FUZZ_SECONDS=600 T=log

FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 0
THREADED_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*ring*.c tests/unit/test_pass.c \
	tests/unit/test_pool.c tests/unit/test_trace_file.c))

# Every process that a test starts writes its reports here, whatever becomes of its exit status.
REPORTS := $(abspath $(BUILD))/reports
# Other people's programs get the runtime too, with our preload libraries. Leaks count in ours alone.
LEAK_OPTIONS := $(abspath $(BUILD))/leak-options
SANITIZER_OPTIONS := exitcode=99:log_path=$(REPORTS)/report

# Runs pytest with these arguments, and fails on any report.
run_sanitized = rm -rf $(REPORTS); mkdir -p $(REPORTS); \
	MLX5TRACE_SANITIZED=1 UBSAN_OPTIONS=$(SANITIZER_OPTIONS):print_stacktrace=1 \
	ASAN_OPTIONS=$(SANITIZER_OPTIONS):detect_leaks=0:include_if_exists=$(LEAK_OPTIONS)/%b \
	TSAN_OPTIONS=$(SANITIZER_OPTIONS):history_size=7:suppressions=$(CURDIR)/tests/tsan/suppressions \
	$(RUN_TESTS) $(1); status=$$?; ! grep -rh '' $(REPORTS) && exit $$status

.PHONY: test-asan test-tsan test-fuzz asan-tests tsan-tests fuzzers

asan-tests: test-build
	@mkdir -p $(LEAK_OPTIONS); for name in $(notdir $(COMMAND) $(UNIT_TESTS)); do \
		echo detect_leaks=1 >$(LEAK_OPTIONS)/$$name; done
	@$(call run_sanitized,tests/unit tests/e2e -n $(TEST_JOBS) $(SELECTED))

test-asan:
	@$(MAKE) -s BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS="-O1 -g1" asan-tests

tsan-tests: $(COMMAND) $(SHIM) $(SIM) $(BUILD)/bench/traffic $(THREADED_TESTS) \
		$(addprefix $(BUILD)/tests/programs/,record_hazards record_steps replay_mix)
	@$(call run_sanitized,tests/tsan $(THREADED_TESTS:$(BUILD)/%=%.c) $(SELECTED))

test-tsan:
	@$(MAKE) -s BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS="-O1 -g1" tsan-tests

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(CORE)
	$(call show,LD) $(CC) $(MT_LDFLAGS) -fsanitize=fuzzer $(filter %.o,$^) $(CORE) $(MT_LIBS) -o $@

$(BUILD)/tests/fuzz/fuzz_trace_index: $(call objects,tests/unit/lib/observation.c \
	tests/unit/lib/random_job.c)

fuzzers: $(FUZZERS)

test-fuzz:
	@$(MAKE) -s BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined \
		CFLAGS="-O1 -g1 -fsanitize=fuzzer-no-link" fuzzers
	@FUZZ_SECONDS=$(FUZZ_SECONDS) FUZZ_ONLY=$(T) MLX5TRACE_BUILD=$(abspath $(BUILD))/fuzz \
		$(PYTEST) -s tests/fuzz
