/* Verbs-level records of posts, for queues whose bytes are not copied. */
#include "capture/shim/queue.h"

void shim_describe_sges(struct mt_wr_data *data, const struct ibv_sge *sges, size_t count)
{
	data->length = 0;
	data->sge_count = 0;
	for (size_t i = 0; i < count; i++) {
		data->length += sges[i].length;
		if (sges[i].length && data->sge_count < MT_WR_SGE_MAX &&
		    !(data->send_flags & IBV_SEND_INLINE))
			data->sges[data->sge_count++] =
				(struct mt_sge){ sges[i].addr, sges[i].length, sges[i].lkey };
	}
}

void shim_emit_wr(uint8_t kind, struct shim_subject subject, uint64_t ticks, uint64_t wr_id,
		  bool last, const struct mt_wr_data *data)
{
	const size_t size =
		offsetof(struct mt_wr_data, sges) + data->sge_count * sizeof(struct mt_sge);
	struct mt_ring_msg *message = shim_open(kind, subject, ticks, size);

	if (message) {
		memcpy(message + 1, data, size);
		shim_send(message, size, wr_id, shim_entry_flags(last));
	}
}
