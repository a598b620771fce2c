#include "capture/shim/umem.h"

#include <stdio.h>

#include "base/map.h"

enum space {
	UMEM_BY_ID,
	UMEM_BY_HANDLE,
	PD_BY_PDN,
};

struct umem {
	uint64_t address, bytes;
	uint32_t id;
};

static struct mt_map known;

static uint64_t key_of(const struct shim_context *context, enum space space)
{
	return (uint64_t)context->serial << 2 | space;
}

static void forget_umem(const struct shim_context *context, uint32_t handle)
{
	struct umem *umem = mt_map_remove(&known, key_of(context, UMEM_BY_HANDLE), handle);

	if (umem && mt_map_get(&known, key_of(context, UMEM_BY_ID), umem->id) == umem)
		mt_map_remove(&known, key_of(context, UMEM_BY_ID), umem->id);
	free(umem);
}

/* Without memory it stays unknown, and the queues in it are reported as not seen. */
static void add_umem(const struct shim_context *context, const struct shim_command *command)
{
	struct umem *umem = command->dmabuf ? NULL : malloc(sizeof(*umem));

	if (!umem)
		return;
	*umem = (struct umem){ command->in.reg_mr.hca_va, command->in.reg_mr.length,
			       command->driver_number };
	if (mt_map_put(&known, key_of(context, UMEM_BY_HANDLE), command->handle, umem))
		mt_map_put(&known, key_of(context, UMEM_BY_ID), umem->id, umem);
	else
		free(umem);
}

void shim_umem_note(const struct shim_context *context, const struct shim_command *command)
{
	shim_enter();
	if (command->kind == SHIM_PD) {
		mt_map_put(&known, key_of(context, PD_BY_PDN), command->driver_number,
			   (void *)(uintptr_t)shim_pd_number(context, command->handle));
	} else {
		forget_umem(context, command->handle);
		if (command->event == MT_CREATE)
			add_umem(context, command);
	}
	shim_leave();
}

uint64_t shim_umem_address(const struct shim_context *context, uint32_t id, uint64_t offset,
			   uint64_t bytes)
{
	shim_enter();

	const struct umem *umem = mt_map_get(&known, key_of(context, UMEM_BY_ID), id);
	const uint64_t address = umem && offset <= umem->bytes && bytes <= umem->bytes - offset ?
					 umem->address + offset :
					 0;

	shim_leave();
	return address;
}

uint32_t shim_pd_of_pdn(const struct shim_context *context, uint32_t pdn)
{
	shim_enter();

	const uintptr_t pd = (uintptr_t)mt_map_get(&known, key_of(context, PD_BY_PDN), pdn);

	shim_leave();
	return (uint32_t)pd;
}

/* A GPU's memory is an inaccessible range, or a mapping of its device file or of a dma-buf. */
static bool is_host_mapping(const char *rights, const char *path)
{
	static const char *const memory[] = { "/dev/zero", "/dev/shm/", "/dev/hugepages" };

	if (rights[0] != 'r' || strncmp(path, "/dmabuf", 7) == 0 || strncmp(path, "/sys/", 5) == 0)
		return false;
	for (size_t i = 0; i < MT_COUNT(memory); i++)
		if (strncmp(path, memory[i], strlen(memory[i])) == 0)
			return true;
	return strncmp(path, "/dev/", 5) != 0;
}

bool shim_is_host_memory(const volatile void *start, size_t bytes)
{
	FILE *maps = start ? fopen("/proc/self/maps", "re") : NULL;
	const uintptr_t end = (uintptr_t)start + bytes;
	uintptr_t at = (uintptr_t)start;
	char *line = NULL;
	size_t room = 0;

	if (!maps)
		return false;
	while (at < end && getline(&line, &room, maps) > 0) {
		char *rest;
		const uintptr_t low = strtoul(line, &rest, 16), high = strtoul(rest + 1, &rest, 16);

		if (high <= at)
			continue;
		if (low > at || !is_host_mapping(rest + 1, rest + strcspn(rest, "/")))
			break;
		at = high;
	}
	free(line);
	fclose(maps);
	return at >= end;
}
