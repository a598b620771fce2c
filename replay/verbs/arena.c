#include "replay/verbs/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "replay/verbs/mlx5.h"
#include "replay/verbs/numa.h"

/* The GPU's page for GPUDirect, and the largest host page that is in use. */
#define GPU_PAGE_BYTES UINT64_C(65536)
/* The smallest BAR1 of a GPU that has GPUDirect, and what its driver keeps of it. */
#define SMALL_BAR1_BYTES (UINT64_C(256) << 20)
#define RESERVED_BAR1_BYTES (UINT64_C(32) << 20)

const char *const mt_registration_names[] = { "auto", "dmabuf", "peermem", "data-direct", NULL };
const char *const mt_registration_words[] = { "any way", "dma-buf", "nvidia-peermem",
					      "Data Direct" };

static uint8_t *host_at(const struct mt_arena *arena, uint64_t offset)
{
	return arena->host + offset;
}

static void deregister(struct mt_arena *arena)
{
	while (arena->mrs.count)
		ibv_dereg_mr(arena->mrs.items[--arena->mrs.count]);
}

static struct ibv_mr *register_area(const struct mt_arena *arena, const struct mt_device *device,
				    const struct mt_replay_mr *area, int dmabuf)
{
	const unsigned int access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		(device->limits.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
		(area->flags & MT_AREA_RELAXED ? IBV_ACCESS_RELAXED_ORDERING : 0);
	const uint64_t iova = arena->address + area->offset;

	if (!arena->gpu || area->flags & MT_AREA_ON_HOST)
		return ibv_reg_mr_iova2(device->pd, host_at(arena, area->offset), area->bytes, iova,
					access);
	if (arena->registration == MT_REGISTER_PEERMEM)
		return ibv_reg_mr_iova2(device->pd, (void *)(uintptr_t)iova, area->bytes, iova,
					access);
	if (arena->registration == MT_REGISTER_DATA_DIRECT)
		return mt_mlx5_register_data_direct(device->pd, area->offset, area->bytes, iova,
						    dmabuf, (int)access);
	return ibv_reg_dmabuf_mr(device->pd, area->offset, area->bytes, iova, dmabuf, (int)access);
}

/* Returns 0 or an errno. */
static int register_areas(struct mt_arena *arena, const struct mt_device *device,
			  const struct mt_arena_shape *shape, int dmabuf)
{
	for (size_t i = 0; i < shape->area_count; i++) {
		struct ibv_mr *mr = register_area(arena, device, &shape->areas[i], dmabuf);

		if (!mr) {
			const int error = errno ? errno : EIO;

			deregister(arena);
			return error;
		}
		arena->mrs.items[arena->mrs.count++] = mr;
	}
	return 0;
}

/* Beside a GPU, only the pages that get registered come to exist. */
static int map_host(struct mt_arena *arena, const struct mt_device *device, uint64_t bytes,
		    struct mt_error *err)
{
	const bool bind = device->numa_node != MT_NUMA_OFF;
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | (bind || arena->gpu ? 0 : MAP_POPULATE), -1, 0);

	if (memory == MAP_FAILED)
		return mt_fail_errno(err, "cannot allocate %s of buffers (--memory sets the most)",
				     mt_show_bytes((double)bytes).text);
	arena->host = memory;
	arena->host_bytes = bytes;
	arena->on_node = bind && mt_numa_prefer(memory, bytes, device->numa_node);
	if (bind && !arena->gpu)
		memset(memory, 0, bytes);
	return 0;
}

static int open_host(struct mt_arena *arena, const struct mt_device *device,
		     const struct mt_arena_shape *shape, struct mt_error *err)
{
	const int ret = map_host(arena, device, shape->bytes, err);
	int error;

	if (ret)
		return ret;
	arena->address = (uintptr_t)arena->host;
	error = register_areas(arena, device, shape, -1);
	if (error)
		return mt_fail(
			err, error,
			"cannot register %s of buffers with %s: %s; raise ulimit -l or lower --memory",
			mt_show_bytes((double)shape->bytes).text, device->name, strerror(error));
	return 0;
}

/* In the way that arena->registration says. */
static int try_registration(struct mt_arena *arena, const struct mt_device *device,
			    const struct mt_arena_shape *shape, struct mt_error *err)
{
	const uint64_t bytes = MT_ROUND_UP(shape->bytes, GPU_PAGE_BYTES);
	const bool direct = arena->registration == MT_REGISTER_DATA_DIRECT;
	int fd = -1, error, ret;

	if (arena->registration == MT_REGISTER_PEERMEM) {
		error = register_areas(arena, device, shape, -1);
		return error ? mt_fail(err, error, "ibv_reg_mr failed: %s (is the module loaded?)",
				       strerror(error)) :
			       0;
	}
	if (direct && !mt_mlx5_has_data_direct(device->context))
		return mt_fail(err, ENOTSUP, "the device or libmlx5 does not offer it");
	ret = mt_gpu_export(arena->gpu, arena->address, bytes, direct, &fd, err);
	error = ret ? 0 : register_areas(arena, device, shape, fd);
	if (fd >= 0)
		close(fd);
	return error ? mt_fail(err, error, "%s_reg_dmabuf_mr failed: %s", direct ? "mlx5dv" : "ibv",
			       strerror(error)) :
		       ret;
}

static void name_bar1(const struct mt_gpu *gpu, uint64_t bytes, bool out_of_memory,
		      struct mt_error *err)
{
	const uint64_t bar1_bytes = gpu->info.bar1_bytes;

	if (!out_of_memory &&
	    bytes + RESERVED_BAR1_BYTES <= (bar1_bytes ? bar1_bytes : SMALL_BAR1_BYTES))
		return;
	mt_error_set(
		err,
		"%s\n  %s of buffers must fit what is free of the GPU's BAR1 (%s; see nvidia-smi -q -d MEMORY): lower --memory",
		err->text, mt_show_bytes((double)bytes).text,
		bar1_bytes ? mt_show_bytes((double)bar1_bytes).text : "as little as 256 MiB");
}

static int register_gpu(struct mt_arena *arena, const struct mt_device *device,
			const struct mt_arena_shape *shape, enum mt_registration wanted,
			struct mt_error *err)
{
	static const enum mt_registration order[] = { MT_REGISTER_DATA_DIRECT, MT_REGISTER_DMABUF,
						      MT_REGISTER_PEERMEM };
	const bool try_direct = wanted || (!(shape->areas->flags & MT_AREA_NO_DATA_DIRECT) &&
					   mt_mlx5_has_data_direct(device->context));
	bool out_of_memory = false;
	struct mt_error why;
	int ret = -ENOTSUP;

	mt_error_set(err, "cannot register the memory of GPU %u with %s", arena->gpu->number,
		     device->name);
	for (size_t i = try_direct ? 0 : 1; i < MT_COUNT(order); i++) {
		if (wanted && wanted != order[i])
			continue;
		arena->registration = order[i];
		ret = try_registration(arena, device, shape, &why);
		if (!ret)
			return 0;
		out_of_memory |= ret == -ENOMEM;
		mt_error_set(err, "%s\n  by %s: %s", err->text, mt_registration_words[order[i]],
			     why.text);
	}
	name_bar1(arena->gpu, shape->bytes, out_of_memory, err);
	return ret;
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
	for (uint32_t i = 0; i < shape->area_count; i++)
		arena->host_areas += !!(shape->areas[i].flags & MT_AREA_ON_HOST);
	ret = arena->host_areas ? map_host(arena, device, bytes, err) : 0;
	if (ret)
		return ret;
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
	if (arena->allocation)
		ret = mt_gpu_free(arena->gpu, arena->allocation, err);
	if (arena->host)
		munmap(arena->host, arena->host_bytes);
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
