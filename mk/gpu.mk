# The tests of tests/gpu, which need a GPU and its driver, but no NIC.

.PHONY: test-gpu
test-gpu: all $(BUILD)/tests/programs/replay_mix
	@$(RUN_TESTS) tests/gpu $(SELECTED)
