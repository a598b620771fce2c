# Each benchmark prints its figures beside their baselines. T picks some: make bench T=logs

BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))
BENCHMARKS := $(if $(T),$(T),blame capture ucx logs memory parquet ranks reading replay snapshot summaries top verdict whatif window)

$(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(CORE)
	$(call show,LD) $(CC) $(MT_LDFLAGS) $^ $(MT_LIBS) -o $@

$(BUILD)/bench/capture_calls $(BUILD)/bench/capture_flood: $(BUILD)/obj/program-support.a

.PHONY: bench
bench: test-build apps-build $(BENCH_PROGRAMS)
	@for name in $(BENCHMARKS); do \
		MLX5TRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) bench/$$name.py || exit; echo; done
