#include "replay/plan/attributes.h"

#include "hw/flow_label.h"

#define WIRE_DEPTH 512U

static uint32_t depth_of(const struct mt_queue_usage *usage)
{
	const struct mt_qp_data *attr = usage->queue->attr;
	uint32_t depth = usage->depth;

	if (attr && attr->max_send_wr)
		depth = attr->max_send_wr;
	else if (usage->queue->is_wire)
		depth = WIRE_DEPTH;
	else if (usage->depth_unknown)
		depth = MT_MAX(depth, MT_INFERRED_DEPTH);
	return MT_MAX(depth, usage->longest_unsignaled + 1);
}

static void copy_recorded_tuning(const struct mt_queue *queue, struct mt_tuning *tuning)
{
	const struct mt_qp_data *attr = queue->attr;

	tuning->service_level = attr->service_level % 16;
	tuning->traffic_class = attr->traffic_class;
	tuning->pkey = (uint16_t)attr->pkey;
	tuning->flow_label = attr->flow_label & MT_FLOW_LABEL_MAX;
	/* The replay's own QP numbers would give another path in each run. */
	if (!tuning->flow_label && attr->peer_qpn != MT_NO_NUMBER)
		tuning->flow_label = mt_flow_label_of_qpns(queue->number, attr->peer_qpn);
	tuning->ece = attr->ece;
	tuning->flags |= attr->out_of_order ? MT_OUT_OF_ORDER : 0;
	/* All 0 if the QP never came to send, or is not RC. */
	if (attr->timeout || attr->retry_count || attr->rnr_retry) {
		tuning->timeout = attr->timeout % 32;
		tuning->retry_count = attr->retry_count % 8;
		tuning->rnr_retry = attr->rnr_retry % 8;
		tuning->min_rnr_timer = attr->min_rnr_timer % 32;
	} else if (queue->type == MT_QP_DC && attr->min_rnr_timer) {
		tuning->min_rnr_timer = attr->min_rnr_timer % 32;
	}
}

static struct mt_tuning tuning_of(const struct mt_scan *scan, const struct mt_queue_usage *usage)
{
	const struct mt_queue *queue = usage->queue;
	/* An end that sent nothing acknowledges in its peer's class. */
	const struct mt_queue_usage *sender = usage->sends || !usage->peer ? usage : usage->peer;
	/* 67 ms to a retry, 7 retries; and no end of them for a receive, 10 us apart. */
	struct mt_tuning tuning = {
		.timeout = 14, .retry_count = 7, .rnr_retry = 7, .min_rnr_timer = 1
	};

	if (queue->attr)
		copy_recorded_tuning(queue, &tuning);
	if (sender->has_path) {
		tuning.service_level = sender->path.service_level;
		tuning.traffic_class = sender->path.traffic_class;
		tuning.flow_label = sender->path.flow_label;
		tuning.pkey = tuning.pkey ? tuning.pkey : sender->path.pkey;
	}
	if (mt_map_get(&scan->large_cqs, queue->origin->index, queue->send_cqn))
		tuning.flags |= MT_LARGE_SEND_CQES;
	if (mt_map_get(&scan->large_cqs, queue->origin->index, queue->recv_cqn))
		tuning.flags |= MT_LARGE_RECV_CQES;
	return tuning;
}

void mt_copy_attributes(const struct mt_scan *scan, const struct mt_queue_usage *usage,
			uint32_t depth_max, struct mt_replay_qp *end)
{
	const struct mt_qp_data *attr = usage->queue->attr;

	end->tuning = tuning_of(scan, usage);
	if (attr) {
		end->mtu_bytes = attr->mtu_bytes;
		end->reads = end->stand_in ? attr->max_dest_rd_atomic : attr->max_rd_atomic;
		end->served_reads = end->stand_in ? attr->max_rd_atomic : attr->max_dest_rd_atomic;
	}
	if (end->stand_in)
		return;
	end->sends = usage->sends;
	end->depth = MT_MIN(depth_of(usage), depth_max);
	end->tuning.flags |= usage->sends && end->depth < depth_of(usage) ? MT_DEPTH_LOWERED : 0;
	end->sges = MT_MAX(usage->sges, 1);
	end->inline_bytes = usage->inline_bytes;
}
