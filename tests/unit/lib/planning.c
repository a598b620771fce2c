#include "tests/unit/lib/planning.h"

#include <infiniband/verbs.h>

#include "capture/input.h"
#include "tests/unit/lib/unit.h"

#define START_NS (UINT64_C(1700000000) * MT_NS_PER_S)

/* Plans point into these, so they last as long as the test program. */
static struct mt_origins origins;

struct teller {
	struct mt_source source;
	const struct call *calls;
	size_t count, at;
	struct mt_record record;
	struct mt_wr_data wr;
	struct mt_wc_data wc;
};

static void tell_post(struct teller *teller, const struct call *call)
{
	struct mt_wr_data *wr = &teller->wr;

	*wr = (struct mt_wr_data){ .opcode = call->opcode,
				   .send_flags = call->unsignaled ? 0 : IBV_SEND_SIGNALED,
				   .rkey = call->key,
				   .remote_addr = call->addr,
				   .sge_count = MT_MAX(call->sges, 1) };
	for (uint32_t i = 0; i < wr->sge_count; i++) {
		wr->sges[i] = (struct mt_sge){ call->addr + wr->length, call->bytes, call->key };
		wr->length += call->bytes;
	}
	teller->record.kind = MT_VERBS_SEND;
	mt_record_set(&teller->record, wr, sizeof(*wr));
}

static int tell(struct mt_source *source, const struct mt_record **record, struct mt_error *err)
{
	struct teller *teller = MT_CONTAINER(source, struct teller, source);
	const struct mt_origin like = {
		.pid = 1, .run = 1, .rank = MT_NO_RANK, .method = MT_BY_RINGS
	};
	const struct call *call = &teller->calls[teller->at];

	if (teller->at++ == teller->count)
		return 0;
	teller->record = (struct mt_record){ .host_ns = START_NS + (uint64_t)call->at_ns,
					     .wr_id = call->wr_id,
					     .number = call->qpn,
					     .tid = call->tid,
					     .flags = MT_HAS_HOST_TIME | MT_HAS_WR_ID,
					     .kind = MT_VERBS_WC,
					     .qp_type = call->type ? call->type : MT_QP_RC };
	teller->wc = (struct mt_wc_data){ .status = call->status,
					  .opcode = call->what == RECEIVES ? IBV_WC_RECV :
									     IBV_WC_RDMA_WRITE,
					  .byte_len = call->bytes,
					  .qpn = call->qpn };
	if (call->what == POSTS)
		tell_post(teller, call);
	else
		mt_record_set(&teller->record, &teller->wc, sizeof(teller->wc));
	*record = &teller->record;
	return mt_origins_intern(&origins, &like, &teller->record.origin, err) ? -ENOMEM : 1;
}

static void start_over(struct mt_source *source)
{
	MT_CONTAINER(source, struct teller, source)->at = 0;
}

static int open_planning(void *arg, struct mt_source **source, struct mt_error *err)
{
	(void)err;
	*source = arg;
	return 0;
}

static int plan_from(struct mt_source_factory factory, struct mt_plan_options options,
		     struct mt_plan *plan, struct mt_error *err)
{
	options.speed = options.speed ? options.speed : 1;
	options.loops = MT_MAX(options.loops, 1);
	options.max_gap_ns = options.max_gap_ns ? options.max_gap_ns : MT_NO_GAP_LIMIT;
	return mt_plan_make(&factory, &options, plan, err);
}

int planning_plan(const struct call *calls, size_t count, struct mt_plan_options options,
		  struct mt_plan *plan, struct mt_error *err)
{
	struct teller teller = { .source = { .next = tell, .close = start_over },
				 .calls = calls,
				 .count = count };

	return plan_from((struct mt_source_factory){ open_planning, &teller.source, NULL }, options,
			 plan, err);
}

struct log {
	const char *text;
	struct mt_stream *stream;
};

static int open_log(void *arg, struct mt_source **source, struct mt_error *err)
{
	const struct mt_source_context context = { .origins = &origins };
	struct log *log = arg;

	if (log->stream)
		mt_stream_close(log->stream);
	assert_int_equal(
		mt_stream_from_memory(log->text, strlen(log->text), "log", &log->stream, err), 0);
	return mt_input_open(log->stream, &context, source, err);
}

int planning_plan_log(const char *text, struct mt_plan_options options, struct mt_plan *plan,
		      struct mt_error *err)
{
	struct log log = { text, NULL };
	const int ret =
		plan_from((struct mt_source_factory){ open_log, &log, NULL }, options, plan, err);

	mt_stream_close(log.stream);
	return ret;
}

size_t planning_steps(struct mt_script *script, struct mt_step *steps, size_t room)
{
	const struct mt_step *step;
	struct mt_error err;
	size_t count = 0;
	int ret;

	assert_int_equal(mt_script_rewind(script, &err), 0);
	while ((ret = mt_script_next(script, &step, &err)) > 0) {
		assert_true(count < room);
		steps[count++] = *step;
	}
	assert_int_equal(ret, 0);
	return count;
}
