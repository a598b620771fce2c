# The tests of tests/vm, which run in a QEMU guest with Debian's kernel and Soft-RoCE.

.PHONY: test-vm
test-vm: all $(PROGRAMS)
	@$(RUN_TESTS) tests/vm $(SELECTED)
