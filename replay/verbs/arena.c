#include "replay/verbs/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"

/* The GPU's page for GPUDirect, and the largest host page that is in use. */
#define GPU_PAGE_BYTES UINT64_C(65536)

const char *const mt_registration_names[] = { "auto", "dmabuf", "peermem", NULL };

static uint8_t *host_at(const struct mt_arena *arena, uint64_t offset)
{
	return (uint8_t *)(uintptr_t)(arena->address + offset);
}

static void deregister(struct mt_arena *arena)
{
	while (arena->mrs.count)
		ibv_dereg_mr(arena->mrs.items[--arena->mrs.count]);
}

/* From the dma-buf, unless that is -1. Returns 0 or an errno. */
static int register_areas(struct mt_arena *arena, const struct mt_device *device,
			  const struct mt_arena_shape *shape, int dmabuf)
{
	const unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				    IBV_ACCESS_REMOTE_READ |
				    (device->limits.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);

	for (size_t i = 0; i < shape->area_count; i++) {
		const struct mt_replay_mr *area = &shape->areas[i];
		const uint64_t iova = arena->address + area->offset;
		struct ibv_mr *mr =
			dmabuf < 0 ? ibv_reg_mr_iova2(device->pd, host_at(arena, area->offset),
						      area->bytes, iova, access) :
				     ibv_reg_dmabuf_mr(device->pd, area->offset, area->bytes, iova,
						       dmabuf, (int)access);

		if (!mr) {
			const int error = errno ? errno : EIO;

			deregister(arena);
			return error;
		}
		arena->mrs.items[arena->mrs.count++] = mr;
	}
	return 0;
}

static int open_host(struct mt_arena *arena, const struct mt_device *device,
		     const struct mt_arena_shape *shape, struct mt_error *err)
{
	const uint64_t bytes = shape->bytes;
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	int error;

	if (memory == MAP_FAILED)
		return mt_fail_errno(err, "cannot allocate %s of buffers (--memory sets the most)",
				     mt_show_bytes((double)bytes).text);
	arena->allocation = arena->address = (uintptr_t)memory;
	arena->allocated_bytes = bytes;
	error = register_areas(arena, device, shape, -1);
	if (error)
		return mt_fail(
			err, error,
			"cannot register %s of buffers with %s: %s; raise ulimit -l or lower --memory",
			mt_show_bytes((double)bytes).text, device->name, strerror(error));
	return 0;
}

static int register_dmabuf(struct mt_arena *arena, const struct mt_device *device,
			   const struct mt_arena_shape *shape, struct mt_error *err)
{
	const uint64_t bytes = MT_ROUND_UP(shape->bytes, GPU_PAGE_BYTES);
	int fd = -1;
	int ret = mt_gpu_export(arena->gpu, arena->address, bytes, &fd, err);

	if (!ret) {
		const int error = register_areas(arena, device, shape, fd);

		if (error)
			ret = mt_fail(err, error, "ibv_reg_dmabuf_mr failed: %s", strerror(error));
	}
	if (fd >= 0)
		close(fd);
	return ret;
}

static int register_gpu(struct mt_arena *arena, const struct mt_device *device,
			const struct mt_arena_shape *shape, enum mt_registration wanted,
			struct mt_error *err)
{
	struct mt_error why;
	int error;

	mt_error_set(err, "cannot register the memory of GPU %u with %s", arena->gpu->number,
		     device->name);
	if (wanted != MT_REGISTER_PEERMEM) {
		arena->registration = MT_REGISTER_DMABUF;
		if (!register_dmabuf(arena, device, shape, &why))
			return 0;
		mt_error_set(err, "%s\n  by dma-buf: %s", err->text, why.text);
	}
	if (wanted == MT_REGISTER_DMABUF)
		return -ENOTSUP;
	arena->registration = MT_REGISTER_PEERMEM;
	error = register_areas(arena, device, shape, -1);
	if (error)
		return mt_fail(
			err, error,
			"%s\n  by nvidia-peermem: ibv_reg_mr failed: %s (is the module loaded?)",
			err->text, strerror(error));
	return 0;
}

int mt_arena_open(struct mt_arena *arena, const struct mt_device *device,
		  const struct mt_arena_shape *shape, const struct mt_gpu *gpu,
		  enum mt_registration registration, struct mt_error *err)
{
	const uint64_t bytes = MT_ROUND_UP(shape->bytes, GPU_PAGE_BYTES);
	int ret;

	*arena = (struct mt_arena){ .gpu = gpu };
	if (!mt_vec_reserve(&arena->mrs, shape->area_count))
		return mt_fail_memory(err);
	if (!gpu)
		return open_host(arena, device, shape, err);
	/* A small allocation need not start on a page. */
	ret = mt_gpu_alloc(gpu, bytes + GPU_PAGE_BYTES, &arena->allocation, err);
	if (ret)
		return mt_fail(err, -ret, "cannot allocate %s on GPU %u: %s",
			       mt_show_bytes((double)bytes).text, gpu->number, err->text);
	arena->address = MT_ROUND_UP(arena->allocation, GPU_PAGE_BYTES);
	ret = mt_gpu_zero(gpu, arena->address, bytes, err);
	return ret ? ret : register_gpu(arena, device, shape, registration, err);
}

int mt_arena_close(struct mt_arena *arena, struct mt_error *err)
{
	int ret = 0;

	deregister(arena);
	free(arena->mrs.items);
	if (arena->allocation && arena->gpu)
		ret = mt_gpu_free(arena->gpu, arena->allocation, err);
	else if (arena->allocation)
		munmap(host_at(arena, 0), arena->allocated_bytes);
	*arena = (struct mt_arena){ 0 };
	return ret;
}

int mt_arena_read(const struct mt_arena *arena, uint64_t offset, void *to, size_t bytes,
		  struct mt_error *err)
{
	if (arena->gpu)
		return mt_gpu_read(arena->gpu, arena->address + offset, to, bytes, err);
	memcpy(to, host_at(arena, offset), bytes);
	return 0;
}

int mt_arena_write(const struct mt_arena *arena, uint64_t offset, const void *from, size_t bytes,
		   struct mt_error *err)
{
	if (arena->gpu)
		return mt_gpu_write(arena->gpu, arena->address + offset, from, bytes, err);
	memcpy(host_at(arena, offset), from, bytes);
	return 0;
}

int mt_arena_zero(const struct mt_arena *arena, uint64_t offset, size_t bytes, struct mt_error *err)
{
	if (arena->gpu)
		return bytes ? mt_gpu_zero(arena->gpu, arena->address + offset, bytes, err) : 0;
	memset(host_at(arena, offset), 0, bytes);
	return 0;
}
