#include "analyze/stats/stored_rows.h"

/* Before compression: for the rows by size of one process, for its QPs' rows, and for each QP. */
#define SIZES_BYTES (64 << 10)
#define QPS_BYTES (16 << 10)
#define QP_BYTES (2 << 10)
/* Rows by QP, opcode and size are left out rather than made coarser than this: 1.6%. */
#define GROUPS_COARSE_MAX 2

static void code_period(struct mt_codec *codec, struct mt_period *period)
{
	MT_CODE_COUNTS(codec, &period->requests, &period->bytes, &period->completions,
		       &period->unposted, &period->unsized, &period->lead_requests,
		       &period->lead_bytes, &period->tail_posts, &period->tail_requests,
		       &period->tail_bytes);
	MT_CODE_TIMES(codec, &period->first_post_ns, &period->first_done_ns, &period->last_done_ns,
		      &period->tail_end_ns);
}

/* Returns the row's QP, if it is about one. */
static const struct mt_queue *code_row(struct mt_codec *codec, const struct mt_part *part,
				       const struct mt_queue *queue, struct mt_stats_row *row)
{
	const size_t group = mt_code_begin(codec);

	queue = mt_code_queue(codec, part, queue);
	MT_CODE(codec, row->direction, MT_DIRECTION_COUNT - 1);
	MT_CODE(codec, row->op, MT_OP_COUNT);
	MT_CODE(codec, row->size_class, MT_SIZE_UNKNOWN);
	MT_CODE(codec, row->bytes, UINT64_MAX);
	MT_CODE(codec, row->min_bytes, UINT64_MAX);
	MT_CODE(codec, row->max_bytes, UINT64_MAX);
	MT_CODE_COUNTS(codec, &row->requests, &row->unsized, &row->failed, &row->flushed,
		       &row->outstanding, &row->lost, &row->flagged, &row->signaled, &row->inlined,
		       &row->fenced, &row->sges, &row->batched, &row->doorbells,
		       &row->depth_samples, &row->depth_sum, &row->depth_max, &row->serviced,
		       &row->serviced_bytes, &row->service_ns, &row->covering, &row->covered_bytes);
	code_period(codec, &row->period);
	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		mt_code_hist(codec, &row->intervals[i]);
	mt_code_end(codec, group);
	return queue;
}

static void save_row(struct mt_codec *codec, const struct mt_part *part,
		     const struct mt_queue *queue, struct mt_stats_row *row, uint32_t coarse)
{
	for (size_t i = 0; i < MT_INTERVAL_COUNT; i++)
		mt_codec_got(codec, mt_hist_coarsen(&row->intervals[i], coarse));
	code_row(codec, part, queue, row);
}

/* A list of rows, and how far it may go. */
struct row_list {
	const struct mt_stats_rows *rows;
	size_t most_bytes;
	uint32_t most_coarse;
};

/* Returns whether it fits. If it does not, it has been saved at its coarsest. */
static bool save_list(struct mt_codec *codec, const struct mt_join *join,
		      const struct mt_part *part, struct row_list list)
{
	const size_t start = codec->out.count;

	for (uint32_t coarse = 0; coarse <= list.most_coarse; coarse++) {
		codec->out.count = start;
		mt_code_length(codec, list.rows->count, SIZE_MAX);
		for (size_t i = 0; i < list.rows->count; i++) {
			struct mt_stats_row *row = list.rows->items[i];

			save_row(codec, part,
				 row->origin ? mt_join_queue(join, row->queue_index) : NULL, row,
				 coarse);
		}
		if (codec->out.count - start <= list.most_bytes)
			return true;
	}
	return false;
}

static void code_class(struct mt_codec *codec, struct mt_rank_class *class)
{
	MT_CODE(codec, class->op, MT_OP_COUNT - 1);
	MT_CODE(codec, class->size_class, MT_SIZE_UNKNOWN);
	MT_CODE_COUNTS(codec, &class->service.requests, &class->service.bytes, &class->service.ns);
}

void mt_rows_save(struct mt_tables *tables, struct mt_rank_row *rank, const struct mt_join *join,
		  const struct mt_part *part, size_t shares, struct mt_codec *codec)
{
	const struct mt_summary *summary = tables->summary;
	const size_t qp_bytes = QPS_BYTES / shares + QP_BYTES * summary->qps.count;
	size_t start;

	if (!mt_codec_got(codec, mt_tables_finish(tables)))
		return;
	save_list(codec, join, part,
		  (struct row_list){ &summary->sizes, SIZES_BYTES / shares, MT_HIST_COARSE_MAX });
	start = codec->out.count;
	if (summary->groups_cut ||
	    !save_list(codec, join, part,
		       (struct row_list){ &summary->groups, qp_bytes, GROUPS_COARSE_MAX })) {
		codec->out.count = start;
		save_list(codec, join, part,
			  (struct row_list){ &summary->qps, qp_bytes, MT_HIST_COARSE_MAX });
	}
	mt_code_number(codec, summary->qps_cut, 1);
	code_row(codec, part, NULL, &rank->sent);
	code_row(codec, part, NULL, &rank->received);
	MT_CODE_COUNTS(codec, &rank->busy_ns);
	mt_code_length(codec, rank->classes.count, SIZE_MAX);
	for (size_t i = 0; i < rank->classes.count; i++)
		code_class(codec, &rank->classes.items[i]);
}

/* The caller frees the row. */
static const struct mt_queue *load_row(struct mt_codec *codec, const struct mt_part *part,
				       const struct mt_origin *origin, struct mt_stats_row *row)
{
	const struct mt_queue *queue;

	*row = (struct mt_stats_row){ .period.timebase = mt_timebase_of(origin) };
	queue = code_row(codec, part, NULL, row);
	mt_codec_check(codec, (!queue || queue->origin == origin) &&
				      row->unsized <= row->requests &&
				      row->requests <= MT_CODED_COUNT_MAX >> 16);
	return queue;
}

static void load_list(struct mt_tables *tables, struct mt_rank_row *rank,
		      const struct mt_origin *origin, const struct mt_part *part, bool of_qps,
		      struct mt_codec *codec)
{
	for (size_t left = mt_code_length(codec, 0, SIZE_MAX); left && !codec->status; left--) {
		struct mt_stats_row row;
		const struct mt_queue *queue = load_row(codec, part, origin, &row);

		if (mt_codec_check(codec, !codec->status && row.requests &&
						  (of_qps ? queue != NULL :
							    !queue && row.op != MT_OP_COUNT)))
			mt_codec_got(codec, mt_tables_add_row(tables, queue, &row, rank));
		mt_row_free(&row);
	}
}

void mt_rows_load(struct mt_tables *tables, struct mt_rank_row *rank,
		  const struct mt_origin *origin, const struct mt_part *part,
		  struct mt_codec *codec)
{
	uint64_t busy_ns = 0;

	load_list(tables, rank, origin, part, false, codec);
	load_list(tables, rank, origin, part, true, codec);
	tables->summary->qps_cut |= mt_code_number(codec, 0, 1);
	for (enum mt_direction direction = MT_SENT; direction <= MT_RECEIVED; direction++) {
		struct mt_stats_row row;

		load_row(codec, part, origin, &row);
		if (rank && !codec->status)
			mt_codec_got(codec, mt_row_merge(mt_rank_direction(rank, direction), &row));
		mt_row_free(&row);
	}
	MT_CODE_COUNTS(codec, &busy_ns);
	if (rank)
		rank->busy_ns = busy_ns;
	for (size_t left = mt_code_length(codec, 0, SIZE_MAX); left; left--) {
		struct mt_rank_class class = { 0 };

		code_class(codec, &class);
		if (rank)
			mt_codec_got(codec, mt_rank_add_service(rank, &class));
	}
}
