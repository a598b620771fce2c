# The stand-in CUDA driver. Tests put its folder in LD_LIBRARY_PATH.

FAKE_CUDA := $(BUILD)/tests/fake_cuda/libcuda.so.1

$(FAKE_CUDA): $(call objects,$(wildcard tests/fake_cuda/*.c))
	$(call show,LD) $(CC) -shared $(MT_LDFLAGS) -Wl,-soname,$(@F) -Wl,-z,nodelete $^ -o $@

test-build: $(FAKE_CUDA)
