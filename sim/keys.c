#include "sim/keys.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
	ENTRY_BYTES = 16,
	/* Where a range has its key. No key is as low. */
	REPEAT_BLOCK = 0x400,
};

static void release_key(struct sim_object *object)
{
	const struct sim_mkey_context *mkey = ((struct sim_mr *)object)->shared;

	if (mkey->indirect)
		free((void *)mkey->address);
}

int sim_key_new(struct sim_context *context, const struct sim_mkey_context *model,
		struct sim_mr **mr)
{
	struct sim_object *pd = sim_object_find(context, SIM_PD, model->pd);
	const size_t header_bytes = sizeof(model->entry);
	struct sim_mr *made;
	uint32_t claims;
	int index;

	if (!pd)
		return -EINVAL;
	made = sim_object_new(context, SIM_MR, sizeof(*made));
	if (!made)
		return -ENOMEM;
	index = sim_object_claim(&made->object, SIM_TABLE_MKEY);
	if (index < 0) {
		sim_object_free(&made->object);
		return index;
	}
	sim_object_use(&made->object, pd);
	made->object.release = release_key;
	made->shared = &sim_fabric->mkeys[index];
	memcpy((char *)made->shared + header_bytes, (const char *)model + header_bytes,
	       sizeof(*model) - header_bytes);
	/* The low byte differs from that of the entry's last key. */
	claims = sim_fabric->claims[SIM_TABLE_MKEY];
	made->shared->key =
		(uint32_t)(SIM_FIRST_MKEY + index) << 8 | (uint8_t)(claims / SIM_MKEYS + index);
	*mr = made;
	return 0;
}

static struct sim_extent plain_extent(const uint8_t *entry, uint64_t entity_bytes)
{
	struct mlx5_wqe_umr_klm_seg range;

	memcpy(&range, entry, sizeof(range));
	return (struct sim_extent){ .length =
					    entity_bytes ? entity_bytes : be32toh(range.byte_count),
				    .iova = be64toh(range.address),
				    .key = be32toh(range.mkey) };
}

static struct sim_extent repeated_extent(const uint8_t *entry)
{
	struct mlx5_wqe_umr_repeat_ent_seg range;

	memcpy(&range, entry, sizeof(range));
	return (struct sim_extent){ .length = be16toh(range.byte_count),
				    .iova = be64toh(range.va),
				    .key = be32toh(range.memkey),
				    .stride = be16toh(range.stride) };
}

int sim_key_set_list(struct sim_mr *mr, const void *list, uint32_t count, uint64_t entity_bytes)
{
	struct mlx5_wqe_umr_repeat_block_seg block = { 0 };
	const uint8_t *entry = list;
	struct sim_extent *extents;
	uint64_t start = 0;
	bool repeats;

	if (count)
		memcpy(&block, list, sizeof(block));
	repeats = be32toh(block.op) == REPEAT_BLOCK;
	if (repeats && be16toh(block.num_ent) >= count)
		return -EINVAL;
	if (repeats) {
		count = be16toh(block.num_ent);
		entry += ENTRY_BYTES;
	}
	if (count > mr->max_extents)
		return -EINVAL;
	extents = calloc(count + 1, sizeof(*extents));
	if (!extents)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++, entry += ENTRY_BYTES) {
		extents[i] = repeats ? repeated_extent(entry) : plain_extent(entry, entity_bytes);
		extents[i].start = start;
		start += extents[i].length;
	}
	/* A plain list must not repeat: what lies beyond its end has a key that allows nothing. */
	if (!repeats)
		extents[count++] = (struct sim_extent){ .start = start, .length = INT64_MAX };
	free((void *)mr->shared->address);
	mr->shared->address = (uintptr_t)extents;
	mr->shared->extent_count = count;
	return 0;
}

static void set_rights(struct sim_mkey_context *mkey, uint64_t mask, uint8_t flags)
{
	/* clang-format off */
#define RIGHT(name, access) \
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_##name, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##name, access }
	/* clang-format on */
	static const struct {
		uint64_t mask;
		uint8_t flag;
		uint32_t access;
	} rights[] = {
		RIGHT(LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE),
		RIGHT(REMOTE_READ, IBV_ACCESS_REMOTE_READ),
		RIGHT(REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE),
		RIGHT(ATOMIC, IBV_ACCESS_REMOTE_ATOMIC),
	};

	for (size_t i = 0; i < sizeof(rights) / sizeof(rights[0]); i++) {
		if (!(mask & rights[i].mask))
			continue;
		mkey->access &= ~rights[i].access;
		mkey->access |= flags & rights[i].flag ? rights[i].access : 0;
	}
}

static void set_context(struct sim_mkey_context *mkey, uint64_t mask,
			const struct mlx5_wqe_mkey_context_seg *context)
{
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN)
		mkey->length = be64toh(context->len);
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR)
		mkey->iova = be64toh(context->start_addr);
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)
		mkey->key = (mkey->key & ~0xffU) | (uint8_t)be32toh(context->qpn_mkey);
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE)
		mkey->is_free = context->free & MLX5_WQE_MKEY_CONTEXT_FREE;
	set_rights(mkey, mask, context->access_flags);
}

enum sim_fault sim_key_umr(const struct sim_qp *qp, const struct sim_wqe *wqe)
{
	const struct mlx5_wqe_umr_ctrl_seg *control = (const void *)(wqe->control + 1);
	const struct mlx5_wqe_mkey_context_seg *context = (const void *)(control + 1);
	const size_t list_offset = sizeof(*wqe->control) + sizeof(*control) + sizeof(*context);
	struct sim_mr *mr = sim_object_at(qp->object.context, SIM_TABLE_MKEY,
					  (be32toh(wqe->control->imm) >> 8) - SIM_FIRST_MKEY);
	uint32_t count;

	if (wqe->bytes < list_offset)
		return SIM_BAD_WQE;
	count = be16toh(control->klm_octowords);
	if (count && (!(control->flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE) || control->bsf_octowords ||
		      list_offset + (size_t)count * ENTRY_BYTES > wqe->bytes))
		return SIM_BAD_WQE;
	if (!mr || !mr->shared->takes_umr || mr->shared->pd != qp->shared->pd ||
	    (control->flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE && !mr->shared->is_free))
		return SIM_BAD_UMR;
	if (count && sim_key_set_list(mr, context + 1, count, 0))
		return SIM_BAD_UMR;
	set_context(mr->shared, be64toh(control->mkey_mask), context);
	return SIM_OK;
}
