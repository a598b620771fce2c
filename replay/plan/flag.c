#include "replay/plan/flag.h"

/* A write's last pointer must have room for its number. */
bool mt_can_be_awaited(const struct mt_request *request, const struct mt_replay_op *replayed_op)
{
	struct mt_sge sges[MT_SGE_MAX];
	uint32_t count;

	if (!request->posting || !mt_recorded_peer(request->connection) ||
	    mt_change_skips(replayed_op->change) || !replayed_op->bytes)
		return false;
	if (replayed_op->op != MT_OP_RDMA_WRITE &&
	    !(mt_op_traits(replayed_op->op) & MT_OP_IS_ATOMIC))
		return false;
	count = mt_request_sges(request, sges);
	return !count ||
	       sges[count - 1].length >= mt_flag_width(replayed_op->op, replayed_op->bytes);
}

struct mt_flag *mt_flag_of(struct mt_flags *flags, const struct mt_queue_usage *writer,
			   uint64_t destination, const struct mt_replay_op *replayed_op)
{
	const uint32_t width = mt_flag_width(replayed_op->op, replayed_op->bytes);
	const uint64_t key = destination << 8 | width;
	struct mt_flag *flag = mt_map_get(&flags->by_key, (uintptr_t)writer, key);

	if (flag)
		return flag;
	flag = mt_vec_reserve(&flags->list, flags->list.count + 1) ? malloc(sizeof(*flag)) : NULL;
	if (!flag)
		return NULL;
	*flag = (struct mt_flag){
		.writer = writer, .destination = destination, .width = width, .target = MT_NONE
	};
	flags->list.items[flags->list.count++] = flag;
	return mt_map_put(&flags->by_key, (uintptr_t)writer, key, flag) ? flag : NULL;
}

void mt_flags_free(struct mt_flags *flags)
{
	for (size_t i = 0; i < flags->list.count; i++)
		free(flags->list.items[i]);
	free(flags->list.items);
	mt_map_free(&flags->by_key, NULL);
}
