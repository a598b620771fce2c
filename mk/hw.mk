# The capture and replay tests on a real NIC: make test-hw DEVICE=mlx5_0 [GID_INDEX=3]

.PHONY: test-hw test-hw-sim
test-hw: all $(PROGRAMS)
	@MLX5TRACE_TEST_DEVICE=$(DEVICE) MLX5TRACE_TEST_GID_INDEX=$(GID_INDEX) \
		$(RUN_TESTS) tests/hw $(SELECTED)

# The same tests on the software device, which stands where the NIC would, with each link layer.
test-hw-sim: all $(PROGRAMS)
	@for link in ib roce; do echo "mlx5_sim0 as $$link"; MLX5TRACE_SIM_LINK=$$link \
		$(COMMAND) sim -- $(MAKE) -s -o all test-hw DEVICE=mlx5_sim0 || exit; done
