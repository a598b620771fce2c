#include "sim/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sim/gpu.h"
#include "sim/settings.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum {
	BOUNCE_BYTES = 1 << 20,
	MAX_INDIRECTION = 4,
};

static struct sim_mkey_context *key_in_use(uint32_t key)
{
	uint32_t index = (key >> 8) - SIM_FIRST_MKEY;
	struct sim_mkey_context *mkey = &sim_fabric->mkeys[index % SIM_MKEYS];

	return index < SIM_MKEYS && atomic_load(&mkey->entry.owner) && mkey->key == key ? mkey :
											  NULL;
}

struct sim_mkey_context *sim_key_find(const struct sim_node *node, uint32_t key)
{
	struct sim_mkey_context *mkey = key_in_use(key);

	return mkey && sim_entry_is_of(&mkey->entry, node) ? mkey : NULL;
}

static enum sim_fault translate(const struct sim_access *access, uint32_t key, uint64_t iova,
				uint64_t length, struct sim_span *span)
{
	const struct sim_mkey_context *mkey = key_in_use(key);
	uint64_t offset;

	if (!mkey || mkey->is_free)
		return SIM_KEY_FREE;
	if (!sim_entry_is_of(&mkey->entry, access->node) || mkey->pd != access->pd)
		return SIM_KEY_OTHER_PD;
	offset = iova - mkey->iova;
	if (offset > mkey->length || length > mkey->length - offset ||
	    (mkey->access & access->rights) != access->rights)
		return SIM_KEY_RANGE;
	*span = mkey->indirect ?
			(struct sim_span){ offset, length, NULL, mkey } :
			(struct sim_span){ mkey->address + offset, length, mkey->gpu, NULL };
	return SIM_OK;
}

static bool read_extent(const struct sim_node *node, const struct sim_mkey_context *mkey,
			uint32_t index, struct sim_extent *extent)
{
	return sim_peek(node, mkey->address + index * sizeof(*extent), extent, sizeof(*extent));
}

/* The part of an extent from this offset in the key onwards. */
static bool find_extent(const struct sim_node *node, const struct sim_mkey_context *mkey,
			uint64_t offset, struct sim_extent *extent)
{
	uint32_t high = mkey->extent_count;
	uint32_t low = 0;
	uint64_t period;
	uint64_t within;

	if (!high || !read_extent(node, mkey, high - 1, extent))
		return false;
	period = extent->start + extent->length;
	if (!period)
		return false;
	within = offset % period;
	while (within - extent->start >= extent->length) {
		uint32_t middle = low + (high - low) / 2;

		if (low == high || !read_extent(node, mkey, middle, extent))
			return false;
		if (extent->start > within)
			high = middle;
		else
			low = middle + 1;
	}
	extent->iova += offset / period * extent->stride + within - extent->start;
	extent->length -= within - extent->start;
	return true;
}

/* Narrows a span to the memory that its first bytes are in. */
static enum sim_fault resolve(const struct sim_node *node, uint32_t rights, struct sim_span *span)
{
	for (int depth = 0; span->indirect; depth++) {
		struct sim_access access = { node, span->indirect->pd, rights };
		struct sim_extent extent;
		enum sim_fault fault;

		if (depth == MAX_INDIRECTION ||
		    !find_extent(node, span->indirect, span->address, &extent))
			return SIM_KEY_RANGE;
		fault = translate(&access, extent.key, extent.iova,
				  span->length < extent.length ? span->length : extent.length,
				  span);
		if (fault)
			return fault;
	}
	return SIM_OK;
}

static void advance(struct sim_span *span, uint64_t bytes)
{
	span->address += bytes;
	span->length -= bytes;
}

/* The indirect key decides on remote access. The keys behind it only have to be writable. */
static enum sim_fault check_extents(const struct sim_access *access, struct sim_span rest)
{
	uint32_t rights =
		access->rights & ~(uint32_t)IBV_ACCESS_REMOTE_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
	enum sim_fault fault = SIM_OK;

	while (!fault && rest.length) {
		struct sim_span part = rest;

		fault = resolve(access->node, rights, &part);
		advance(&rest, part.length);
	}
	return fault;
}

enum sim_fault sim_buffer_add(struct sim_buffer *buffer, const struct sim_access *access,
			      uint32_t key, uint64_t iova, uint64_t length)
{
	struct sim_span span;
	enum sim_fault fault = translate(access, key, iova, length, &span);

	if (!fault && span.indirect)
		fault = check_extents(access, span);
	if (!fault)
		sim_buffer_append(buffer, span);
	return fault;
}

void sim_buffer_skip(struct sim_buffer *buffer, uint64_t bytes)
{
	for (uint32_t i = 0; i < buffer->count; i++) {
		struct sim_span *span = &buffer->spans[i];
		uint64_t step = bytes < span->length ? bytes : span->length;

		advance(span, step);
		buffer->length -= step;
		bytes -= step;
	}
}

/* A node is named by its device thread, which an exec ends: a new program is never written to. */
static bool cross(const struct sim_node *node, const struct iovec *ours, const struct iovec *theirs,
		  unsigned long their_count, enum sim_direction direction)
{
	static bool explained;
	ssize_t moved = direction == SIM_TO_NODE ?
				process_vm_writev(node->tid, ours, 1, theirs, their_count, 0) :
				process_vm_readv(node->tid, ours, 1, theirs, their_count, 0);

	if (moved < 0 && (errno == EPERM || errno == ENOSYS) && !explained) {
		explained = true;
		sim_log("cannot reach the memory of process %d: %s. Traffic between processes needs process_vm_writev, which a seccomp filter or kernel.yama.ptrace_scope above 1 forbids",
			node->pid, strerror(errno));
	}
	return moved == (ssize_t)ours->iov_len;
}

static bool cross_range(const struct sim_node *node, uint64_t ours, uint64_t theirs, size_t bytes,
			enum sim_direction direction)
{
	struct iovec here = { (void *)ours, bytes };
	struct iovec there = { (void *)theirs, bytes };

	return cross(node, &here, &there, 1, direction);
}

static bool cross_from_gpu(const struct sim_node *node, const struct sim_span *ours,
			   uint64_t theirs, enum sim_direction direction)
{
	static char bounce_memory[BOUNCE_BYTES];
	uint64_t bounce = (uintptr_t)bounce_memory;

	for (uint64_t at = 0; at < ours->length; at += BOUNCE_BYTES) {
		size_t bytes = ours->length - at < BOUNCE_BYTES ? ours->length - at : BOUNCE_BYTES;

		if (direction == SIM_TO_NODE &&
		    !sim_gpu_copy(bounce, NULL, ours->address + at, ours->gpu, bytes))
			return false;
		if (!cross_range(node, bounce, theirs + at, bytes, direction))
			return false;
		if (direction == SIM_FROM_NODE &&
		    !sim_gpu_copy(ours->address + at, ours->gpu, bounce, NULL, bytes))
			return false;
	}
	return true;
}

static bool copy_here(const struct sim_span *to, const struct sim_span *from)
{
	if (!to->address || !from->address)
		return false;
	if (to->gpu || from->gpu)
		return sim_gpu_copy(to->address, to->gpu, from->address, from->gpu, to->length);
	memmove((void *)to->address, (const void *)from->address, to->length);
	return true;
}

static bool move_span(const struct sim_node *node, const struct sim_span *ours,
		      const struct sim_span *theirs, enum sim_direction direction)
{
	if (node == sim_self)
		return direction == SIM_TO_NODE ? copy_here(theirs, ours) : copy_here(ours, theirs);
	if (theirs->gpu) {
		sim_log("cannot reach the GPU memory of process %d: keep both ends in one process",
			node->pid);
		return false;
	}
	if (ours->gpu)
		return cross_from_gpu(node, ours, theirs->address, direction);
	return cross_range(node, ours->address, theirs->address, ours->length, direction);
}

bool sim_transfer(const struct sim_node *node, const struct sim_buffer *ours,
		  const struct sim_buffer *theirs, enum sim_direction direction)
{
	struct sim_span there = { 0 };
	uint32_t next = 0;

	for (uint32_t i = 0; i < ours->count; i++) {
		struct sim_span here = ours->spans[i];

		while (here.length) {
			struct sim_span our_part = here;
			struct sim_span their_part;

			while (!there.length && next < theirs->count)
				there = theirs->spans[next++];
			their_part = there;
			if (resolve(sim_self, 0, &our_part) || resolve(node, 0, &their_part))
				return false;
			if (their_part.length < our_part.length)
				our_part.length = their_part.length;
			their_part.length = our_part.length;
			if (!our_part.length || !move_span(node, &our_part, &their_part, direction))
				return false;
			advance(&here, our_part.length);
			advance(&there, our_part.length);
		}
	}
	return true;
}

bool sim_peek(const struct sim_node *node, uint64_t address, void *data, size_t bytes)
{
	if (node != sim_self)
		return cross_range(node, (uintptr_t)data, address, bytes, SIM_FROM_NODE);
	memcpy(data, (const void *)address, bytes);
	/* Pairs with libmlx5's barrier between writing a WQE and its doorbell record. */
	atomic_thread_fence(memory_order_acquire);
	return true;
}

bool sim_poke(const struct sim_node *node, uint64_t address, const void *data, size_t bytes)
{
	uint8_t *last = (uint8_t *)address + bytes - 1;

	if (node != sim_self) {
		struct iovec here = { (void *)data, bytes };
		struct iovec there[] = { { (void *)address, bytes - 1 }, { last, 1 } };

		return cross(node, &here, there, 2, SIM_TO_NODE);
	}
	memcpy((void *)address, data, bytes - 1);
	/* Pairs with libmlx5's barrier between a CQE's owner bit and its other fields. */
	__atomic_store_n(last, ((const uint8_t *)data)[bytes - 1], __ATOMIC_RELEASE);
	return true;
}

/* The kernel reports a bad address where reading it ourselves would fault. */
static bool byte_readable(uint64_t address)
{
	int ends[2];
	bool readable;

	if (pipe2(ends, O_CLOEXEC))
		return false;
	readable = syscall(SYS_write, ends[1], address, 1) == 1;
	close(ends[0]);
	close(ends[1]);
	return readable;
}

bool sim_memory_usable(uint64_t address, uint64_t length, bool write)
{
	uint64_t first_page = address & ~((uint64_t)sysconf(_SC_PAGESIZE) - 1);
	int advice = write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	/* With no length, madvise only tells whether it knows the advice (Linux 5.14 and later). */
	if (madvise((void *)first_page, 0, advice))
		return byte_readable(address) && byte_readable(address + length - 1);
	return !madvise((void *)first_page, address + length - first_page, advice);
}

void sim_memory_admit_peers(void)
{
	/* Yama takes one process or all. Without Yama the call fails, and is not needed. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}
