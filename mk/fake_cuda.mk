# The stand-in CUDA driver. Tests put its folder in LD_LIBRARY_PATH.

FAKE_CUDA := $(BUILD)/tests/fake_cuda/libcuda.so.1
LEAST_CUDA := $(BUILD)/tests/fake_cuda/least/libcuda.so.1
FAKE_CUDA_OBJECTS := $(call objects,$(wildcard tests/fake_cuda/*.c))
FAKE_CUDA_LDFLAGS = -shared $(MT_LDFLAGS) -Wl,-soname,$(@F) -Wl,-z,nodelete

$(FAKE_CUDA): $(FAKE_CUDA_OBJECTS)
	$(call show,LD) $(CC) $(FAKE_CUDA_LDFLAGS) $^ -o $@

# Its names have no _v2.
$(LEAST_CUDA): $(FAKE_CUDA_OBJECTS) tests/fake_cuda/least.map
	$(call show,LD) $(CC) $(FAKE_CUDA_LDFLAGS) -Wl,--version-script,tests/fake_cuda/least.map \
		$(foreach name,Alloc Free cpyHtoD cpyDtoH,-Xlinker --defsym=cuMem$(name)=cuMem$(name)_v2) \
		$(FAKE_CUDA_OBJECTS) -o $@

test-build: $(FAKE_CUDA) $(LEAST_CUDA)
