/* The device's DMA: checking keys, and moving bytes within a process, between two, and to a GPU. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdint.h>

#include "sim/fabric.h"
#include "sim/fault.h"
#include "sim/port.h"

enum {
	SIM_MAX_SPANS = SIM_MAX_SEND_WQE_BYTES / 16
};

struct sim_span {
	uint64_t address;
	uint64_t length;
	void *gpu;
	const struct sim_mkey_context *indirect; /* if set, the address is an offset in this key */
};

/*
 * An indirect key is a list of ranges of other keys, which its owner keeps. The list repeats if
 * the key is longer, each range moved on by its stride.
 */
struct sim_extent {
	uint64_t start; /* the sum of the lengths before it */
	uint64_t length;
	uint64_t iova;
	uint32_t key;
	uint32_t stride;
};

/* A scatter or gather list in one process. */
struct sim_buffer {
	uint32_t count;
	uint64_t length;
	struct sim_span spans[SIM_MAX_SPANS];
};

/* Who asks for memory: a queue of this node and protection domain, needing these rights. */
struct sim_access {
	const struct sim_node *node;
	uint32_t pd;
	uint32_t rights;
};

enum sim_direction {
	SIM_TO_NODE,
	SIM_FROM_NODE,
};

static inline void sim_buffer_clear(struct sim_buffer *buffer)
{
	buffer->count = 0;
	buffer->length = 0;
}

static inline void sim_buffer_wrap(struct sim_buffer *buffer, const void *data, uint64_t length)
{
	buffer->count = 1;
	buffer->length = length;
	buffer->spans[0] = (struct sim_span){ .address = (uintptr_t)data, .length = length };
}

static inline void sim_buffer_append(struct sim_buffer *buffer, struct sim_span span)
{
	buffer->spans[buffer->count++] = span;
	buffer->length += span.length;
}

/* The node's key of this number, or NULL. */
struct sim_mkey_context *sim_key_find(const struct sim_node *node, uint32_t key);

/* Appends a range, if its key allows the access. */
enum sim_fault sim_buffer_add(struct sim_buffer *buffer, const struct sim_access *access,
			      uint32_t key, uint64_t iova, uint64_t length);

/* Drops bytes from the front. */
void sim_buffer_skip(struct sim_buffer *buffer, uint64_t bytes);

/* In a pointer segment, a length of 0 stands for 2 GiB. */
static inline uint64_t sim_segment_length(const struct mlx5_wqe_data_seg *segment)
{
	return segment->byte_count ? be32toh(segment->byte_count) : UINT64_C(1) << 31;
}

/* Moves the whole of `ours` to or from the front of `theirs`, which is in the node's process. */
bool sim_transfer(const struct sim_node *node, const struct sim_buffer *ours,
		  const struct sim_buffer *theirs, enum sim_direction direction);

/* Queue memory of a node. The last byte of a write becomes visible after all the others. */
bool sim_peek(const struct sim_node *node, uint64_t address, void *data, size_t bytes);
bool sim_poke(const struct sim_node *node, uint64_t address, const void *data, size_t bytes);

/* Whether this process could read, or write, the range. It is faulted in, as pinning would. */
bool sim_memory_usable(uint64_t address, uint64_t length, bool write);

/* Lets the user's other processes reach this one's memory where Yama would stop them. */
void sim_memory_admit_peers(void);

#endif
