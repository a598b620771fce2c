#include "capture/snapshot/memory.h"

#include "capture/abi/shm.h"

struct environment {
	const char *strings;
	size_t bytes;
};

void mt_memory_free(struct mt_memory *memory)
{
	free(memory->extents.items);
}

bool mt_memory_add(struct mt_memory *memory, struct mt_extent extent)
{
	struct mt_extent *added = mt_vec_push(&memory->extents);

	if (!added)
		return false;
	*added = extent;
	memory->total_bytes += extent.bytes;
	return true;
}

/* The first extent that ends after the address. */
static size_t find_extent(const struct mt_memory *memory, uint64_t address)
{
	size_t low = 0, high = memory->extents.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const struct mt_extent *extent = &memory->extents.items[middle];

		if (extent->address + extent->bytes <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void mt_memory_read(struct mt_memory *memory, uint64_t address, void *to, size_t bytes)
{
	uint8_t *start = to;
	size_t filled = 0;

	for (size_t i = find_extent(memory, address); i < memory->extents.count && !memory->error;
	     i++) {
		const struct mt_extent *extent = &memory->extents.items[i];
		const uint64_t from = MT_MAX(address, extent->address);
		const uint64_t at = from - address, offset = from - extent->address;
		ssize_t got;

		if (at >= bytes)
			break;
		got = memory->read(memory, extent, offset, start + at,
				   MT_MIN(bytes - at, extent->bytes - offset));
		/* A live process may have unmapped it since. */
		if (got < 0 && got != -EFAULT)
			memory->error = (int)-got;
		if (got <= 0)
			continue;
		memset(start + filled, 0, at - filled);
		filled = at + (size_t)got;
	}
	memset(start + filled, 0, bytes - filled);
}

uint64_t mt_memory_word(struct mt_memory *memory, uint64_t address)
{
	uint64_t word;

	mt_memory_read(memory, address, &word, sizeof(word));
	return word;
}

static const char *find_variable(const void *arg, const char *name)
{
	const struct environment *environment = arg;
	const size_t length = strlen(name);

	for (size_t at = 0; at < environment->bytes; at += strlen(environment->strings + at) + 1) {
		const char *string = environment->strings + at;

		if (!strncmp(string, name, length) && string[length] == '=')
			return string + length + 1;
	}
	return NULL;
}

void mt_memory_note_environment(struct mt_memory *memory, const char *strings, size_t bytes)
{
	memory->process.rank =
		mt_job_rank_in(find_variable, &(struct environment){ strings, bytes });
}

void mt_memory_note_files(struct mt_memory *memory, const void *names, size_t bytes)
{
	static const char library[] = "/libmlx5trace-sim.so";

	if (memmem(names, bytes, library, sizeof(library) - 1))
		memory->process.flags |= MT_SIMULATED;
}
