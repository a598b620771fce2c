# The tests of tests/apps, which run other people's programs on the software device.
# tests/apps/programs holds our own programs for their libraries. A test skips if one is not built.

APP_BUILD := $(BUILD)/tests/apps
APP_CFLAGS := -std=c11 -D_GNU_SOURCE -pthread -O2 -g $(WARNINGS)
app_programs = $(if $(filter 1,$(call have,$(2))),\
	$(patsubst tests/apps/programs/%.c,$(APP_BUILD)/%,$(wildcard tests/apps/programs/$(1)_*.c)))
APP_PROGRAMS = $(call app_programs,mpi,ompi-c) $(call app_programs,ucx,ucx) \
	$(call app_programs,cm,librdmacm) $(addsuffix .so,$(call app_programs,ucx,ucx)) \
	$(APP_BUILD)/nccl_transport $(if $(wildcard /usr/include/gloo),$(APP_BUILD)/gloo_allreduce) \
	$(if $(MLX5TRACE_UCX_DIR),$(APP_BUILD)/current/ucx_puts)

$(APP_BUILD)/mpi_%: tests/apps/programs/mpi_%.c
	$(call show,CC) $(CC) $(APP_CFLAGS) $< $$($(PKG_CONFIG) --cflags --libs ompi-c) -o $@

# With a RUNPATH or none, LD_LIBRARY_PATH can give them another UCX.
$(APP_BUILD)/ucx_%: tests/apps/programs/ucx_%.c
	$(call show,CC) $(CC) $(APP_CFLAGS) $< $$($(PKG_CONFIG) --cflags --libs ucx) -o $@

# The same as a library, for a test that loads UCX as Python does.
$(APP_BUILD)/ucx_%.so: tests/apps/programs/ucx_%.c
	$(call show,CC) $(CC) $(APP_CFLAGS) -shared -fPIC $< $$($(PKG_CONFIG) --cflags --libs ucx) -o $@

# The transport layer's inline functions differ from release to release.
$(APP_BUILD)/current/ucx_%: tests/apps/programs/ucx_%.c FORCE
	$(call show,CC) $(CC) $(APP_CFLAGS) $< -isystem $(MLX5TRACE_UCX_DIR)/include \
		-L$(MLX5TRACE_UCX_DIR)/lib -Wl,-rpath,$(MLX5TRACE_UCX_DIR)/lib -luct -lucs -o $@

$(APP_BUILD)/nccl_%: tests/apps/programs/nccl_%.c
	$(call show,CC) $(CC) $(APP_CFLAGS) $< -ldl -o $@

$(APP_BUILD)/gloo_%: tests/apps/programs/gloo_%.cc
	$(call show,CXX) $(CXX) -O1 -pthread $< -lgloo -o $@

$(APP_BUILD)/cm_%: tests/apps/programs/cm_%.c
	$(call show,CC) $(CC) $(APP_CFLAGS) $< -lrdmacm -libverbs -o $@

.PHONY: test-apps apps-build
apps-build: all $(PROGRAMS) $(BUILD)/tests/tools/ring_trace $(APP_PROGRAMS)

test-apps: apps-build
	@$(RUN_TESTS) tests/apps -n $(TEST_JOBS) $(SELECTED)
