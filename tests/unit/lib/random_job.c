#include "tests/unit/lib/random_job.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <sys/mman.h>

#include "trace/source.h"
#include "trace/writer.h"

#define START_NS (UINT64_C(1700000000) * MT_NS_PER_S)
#define RANKS_MAX RANDOM_JOB_FILES_MAX
#define QPS 4
#define DEPTH 16
#define FIRST_QPN 0x100
#define CQN 0x40
#define SRQN 0x77

enum receives {
	OWN_RECEIVES,
	SHARED_RECEIVES,
	UNSEEN_RECEIVES, /* only their completions are recorded */
};

struct send {
	uint16_t index;
	uint8_t opcode;
	bool signaled;
};

struct qp {
	struct mt_qp_data attr;
	uint32_t number, generation;
	enum receives receives;
	struct send sends[DEPTH];
	uint32_t sends_posted, sends_done;
	uint16_t next_index, receives_posted, receives_done;
};

struct rank {
	const struct mt_origin *origin;
	struct mt_writer *writer;
	struct qp qps[QPS];
	uint32_t busiest;
	bool srq_slots[DEPTH];
	uint32_t records_to_drop;
	bool garbles_next;
};

struct model {
	struct random_job *job;
	size_t used; /* of the job's bytes */
	struct mt_origins origins;
	struct rank ranks[RANKS_MAX];
	uint32_t rank_count, block_records, jitter_ns;
	uint64_t now_ns, records;
};

static void must(int ret)
{
	if (ret)
		abort();
}

static uint32_t below(struct model *model, uint32_t limit)
{
	struct random_job *job = model->job;

	if (job->bytes)
		return model->used < job->size ? job->bytes[model->used++] % limit : 0;
	job->seed += UINT64_C(0x9e3779b97f4a7c15);
	return (uint32_t)(mt_mix64(job->seed) % limit);
}

/* For what is not worth a byte of a fuzzer's input. */
static uint32_t noise(const struct model *model, uint32_t limit)
{
	return (uint32_t)(mt_mix64(model->records * 977 + limit) % limit);
}

static void garble(struct model *model, struct mt_record *record, uint8_t *data)
{
	static const uint8_t cqe_bytes[] = { 35, 48, 55, 59, 60, 61, 63, 63 };
	static const uint8_t wqe_bytes[] = { 1, 2, 3, 7, 11 };
	const uint8_t bit = (uint8_t)(1 << below(model, 8));

	switch (below(model, 8)) {
	case 0:
		record->flags ^= bit;
		break;
	case 1:
		record->qp_type = (uint8_t)below(model, MT_QP_TYPE_COUNT);
		break;
	case 2:
		record->generation++;
		break;
	case 3:
		record->number ^= bit;
		break;
	default:
		record->position ^= bit;
		if (record->kind == MT_CQE)
			data[cqe_bytes[below(model, MT_COUNT(cqe_bytes))]] ^= bit;
		else if (record->kind == MT_SEND_WQE)
			data[wqe_bytes[below(model, MT_COUNT(wqe_bytes))]] ^= bit;
	}
}

static void emit(struct model *model, struct rank *rank, struct mt_record record, void *data,
		 size_t size)
{
	struct mt_error err;

	model->records++;
	record.origin = rank->origin;
	record.host_ns = model->now_ns - noise(model, model->jitter_ns);
	record.flags |= MT_HAS_HOST_TIME | MT_HAS_WR_ID;
	record.wr_id = model->records;
	record.data = data;
	record.size = (uint32_t)size;
	if (mt_kind_is_entry(record.kind) && rank->records_to_drop) {
		rank->records_to_drop--;
		return;
	}
	if (mt_kind_is_entry(record.kind) && rank->garbles_next) {
		rank->garbles_next = false;
		garble(model, &record, data);
	}
	must(mt_writer_add(rank->writer, &record, &err));
	if (!noise(model, model->block_records))
		must(mt_writer_flush(rank->writer, &err));
}

#define EMIT(kind_, number_, data) \
	emit(model, rank, (struct mt_record){ .kind = (kind_), .number = (number_) }, &(data), \
	     sizeof(data))

static void describe(struct model *model, struct rank *rank, struct qp *qp, enum mt_event event,
		     enum ibv_qp_state state)
{
	qp->attr.site.event = event;
	qp->attr.state = state;
	emit(model, rank,
	     (struct mt_record){
		     .kind = MT_QP, .number = qp->number, .generation = qp->generation },
	     &qp->attr, sizeof(qp->attr));
}

/* The NIC's clock is a thousandth fast. */
static uint64_t ticks_of(const struct model *model)
{
	return 100000 + (model->now_ns - START_NS) * 1001 / 1000;
}

static void sample_clock(struct model *model, struct rank *rank)
{
	struct mt_clock_data sample = { .ticks = ticks_of(model) + noise(model, 30),
					.khz = 1000000,
					.error_ns = 20 + noise(model, 200) };

	EMIT(MT_CLOCK, MT_NO_NUMBER, sample);
}

static void post_send(struct model *model, struct rank *rank, struct qp *qp)
{
	static const uint8_t opcodes[] = { MT_OP_RDMA_WRITE, MT_OP_SEND, MT_OP_RDMA_READ };
	const uint32_t units = 3 + noise(model, 7);
	struct send *send = &qp->sends[qp->sends_posted % DEPTH];
	uint8_t wqe[10 * MT_WQE_UNIT_BYTES] = { 0 };

	if (qp->sends_posted - qp->sends_done == DEPTH)
		return;
	*send = (struct send){ qp->next_index, opcodes[noise(model, 3)],
			       ++qp->sends_posted % 8 == 0 || noise(model, 2) };
	mt_put_be32(wqe, (uint32_t)send->index << 8 | send->opcode);
	mt_put_be32(wqe + 4, qp->number << 8 | units);
	wqe[11] = send->signaled ? 0x08 : 0;
	for (uint32_t unit = 1; unit < units; unit++)
		mt_put_be32(wqe + unit * MT_WQE_UNIT_BYTES, 1 + noise(model, 5000));
	qp->next_index += mt_wqe_blocks(wqe);
	emit(model, rank,
	     (struct mt_record){ .kind = MT_SEND_WQE,
				 .number = qp->number,
				 .generation = qp->generation,
				 .qp_type = (uint8_t)qp->attr.type },
	     wqe, units * MT_WQE_UNIT_BYTES);
}

/* Some timestamps are earlier than their posts, which then decide the time; some are polled late.
 */
static void complete(struct model *model, struct rank *rank, const struct qp *qp,
		     enum mt_cqe_opcode opcode, struct send send)
{
	uint8_t cqe[MT_CQE_BYTES] = { 0 };

	mt_put_be32(cqe + 32, qp->attr.user_index);
	mt_put_be32(cqe + 44, 1 + noise(model, 4000));
	mt_put_be64(cqe + 48, ticks_of(model) - noise(model, noise(model, 100) ? 3000 : 90000));
	if (opcode >= MT_CQE_REQ_ERR)
		cqe[55] = 0x13;
	mt_put_be32(cqe + 56, (uint32_t)send.opcode << 24 | qp->number);
	mt_put_be16(cqe + 60, send.index);
	cqe[63] = (uint8_t)(opcode << 4);
	EMIT(MT_CQE, CQN, cqe);
}

static void complete_send(struct model *model, struct rank *rank, struct qp *qp,
			  enum mt_cqe_opcode opcode)
{
	for (uint32_t nth = qp->sends_done; nth != qp->sends_posted; nth++) {
		if (qp->sends[nth % DEPTH].signaled || opcode != MT_CQE_REQ) {
			qp->sends_done = nth + 1;
			complete(model, rank, qp, opcode, qp->sends[nth % DEPTH]);
			return;
		}
	}
}

static void post_receive(struct model *model, struct rank *rank, struct qp *qp)
{
	uint8_t wqe[2 * MT_WQE_UNIT_BYTES] = { [2] = 0x20, [18] = 0x20 };
	const uint32_t slot = noise(model, DEPTH);

	if (qp->receives == SHARED_RECEIVES && !rank->srq_slots[slot]) {
		rank->srq_slots[slot] = true;
		emit(model, rank,
		     (struct mt_record){ .kind = MT_SRQ_WQE, .number = SRQN, .position = slot },
		     wqe, sizeof(wqe));
	} else if (qp->receives == OWN_RECEIVES &&
		   (uint16_t)(qp->receives_posted - qp->receives_done) < DEPTH) {
		emit(model, rank,
		     (struct mt_record){ .kind = MT_RECV_WQE,
					 .number = qp->number,
					 .generation = qp->generation,
					 .position = qp->receives_posted++ },
		     wqe, MT_WQE_UNIT_BYTES);
	}
}

static void complete_receive(struct model *model, struct rank *rank, struct qp *qp,
			     enum mt_cqe_opcode opcode)
{
	const uint16_t slot = (uint16_t)noise(model, DEPTH);

	if (qp->receives == SHARED_RECEIVES && rank->srq_slots[slot]) {
		rank->srq_slots[slot] = false;
		complete(model, rank, qp, opcode, (struct send){ .index = slot });
	} else if (qp->receives == UNSEEN_RECEIVES ||
		   (qp->receives == OWN_RECEIVES && qp->receives_done != qp->receives_posted)) {
		complete(model, rank, qp, opcode, (struct send){ .index = qp->receives_done++ });
	}
}

static void restart(struct model *model, struct rank *rank, struct qp *qp, bool anew)
{
	describe(model, rank, qp, anew ? MT_DESTROY : MT_MODIFY, IBV_QPS_RESET);
	qp->generation += anew;
	qp->sends_posted = qp->sends_done = 0;
	qp->next_index = qp->receives_posted = qp->receives_done = 0;
	describe(model, rank, qp, anew ? MT_CREATE : MT_MODIFY, IBV_QPS_RTS);
}

static void cause_fault(struct model *model, struct rank *rank, struct qp *qp)
{
	struct mt_loss_data loss = { .cause = MT_LOSS_DROPPED, .entries = 1 + below(model, 30) };
	const uint32_t fault = below(model, 12);

	if (fault < 3) {
		rank->records_to_drop = (uint32_t)loss.entries;
		loss.entries *= fault * 100;
		if (fault)
			EMIT(MT_LOSS, MT_NO_NUMBER, loss);
	} else if (fault == 3) {
		complete_send(model, rank, qp, MT_CQE_REQ_ERR);
	} else if (fault == 4) {
		complete_receive(model, rank, qp, MT_CQE_RESP_ERR);
	} else if (fault < 7) {
		restart(model, rank, qp, fault == 5);
	} else if (fault == 7) {
		qp->attr.peer_qpn ^= qp->attr.peer_qpn != MT_NO_NUMBER && noise(model, 2);
		describe(model, rank, qp, MT_MODIFY, IBV_QPS_RTS);
	} else if (fault == 8) {
		qp->next_index += (uint16_t)(below(model, 8) << 13);
		qp->receives_done += qp->receives_done != qp->receives_posted;
	} else {
		rank->garbles_next = true;
	}
}

static void note_something(struct model *model, struct rank *rank)
{
	struct mt_polling_data polling = { .empty_polls = model->records, .interval_ns = 1000 };
	struct mt_mr_data region = { .site.event = noise(model, 2) ? MT_CREATE : MT_DESTROY,
				     .addr = model->records << 12,
				     .length = 4096,
				     .lkey = 1 + noise(model, 4) };
	const uint32_t what = below(model, 8);

	if (what < 3)
		sample_clock(model, rank);
	else if (what < 5)
		EMIT(MT_POLLING, CQN, polling);
	else if (what < 7)
		EMIT(MT_MR, region.lkey, region);
	else
		rank->busiest = below(model, QPS);
}

static void take_step(struct model *model)
{
	const uint32_t choice = below(model, 256), per_fault = model->job->steps_per_fault;
	struct rank *rank = &model->ranks[noise(model, 61) % model->rank_count];
	/* One QP is busy, the next less so, and the others rarely do anything. */
	const uint32_t nth = choice & 0x30 ? 0 : noise(model, 200) < 4 ? 2 + noise(model, 2) : 1;
	struct qp *qp = &rank->qps[(rank->busiest + nth) % QPS];

	model->now_ns += noise(model, 4) ? 50 + noise(model, 400) : 0;
	model->records++;
	if (per_fault && (model->job->bytes ? choice == 255 : !below(model, per_fault)))
		cause_fault(model, rank, qp);
	else if (choice >= 252)
		note_something(model, rank);
	else if (choice % 8 < 2)
		post_send(model, rank, qp);
	else if (choice % 8 < 4)
		complete_send(model, rank, qp, MT_CQE_REQ);
	else if (choice % 8 < 6)
		post_receive(model, rank, qp);
	else
		complete_receive(model, rank, qp, MT_CQE_RESP_SEND);
}

static void start_qp(struct model *model, struct rank *rank, uint32_t nth)
{
	const uint32_t own = (uint32_t)rank->origin->rank;
	const uint32_t oddity = model->job->is_plain ? 2 : below(model, 24);
	struct qp *qp = &rank->qps[nth];

	qp->number = FIRST_QPN + own * QPS + nth;
	qp->receives = (enum receives)below(model, 3);
	qp->attr = (struct mt_qp_data){
		.type = oddity ? MT_QP_RC : MT_QP_UD,
		.send_cqn = CQN,
		.recv_cqn = CQN,
		.srqn = qp->receives == SHARED_RECEIVES ? SRQN : MT_NO_NUMBER,
		.peer_qpn = oddity < 2 ? MT_NO_NUMBER : FIRST_QPN + (own ^ 1) * QPS + nth,
		.flags = MT_HAS_USER_INDEX,
		.user_index = nth,
	};
	describe(model, rank, qp, MT_CREATE, IBV_QPS_RTS);
}

static void start_rank(struct model *model, uint32_t nth, bool has_own_file)
{
	struct random_job *job = model->job;
	struct rank *rank = &model->ranks[nth];
	struct mt_origin like = { .device = "mlx5_0",
				  .pid = 100 + nth,
				  .run = 1,
				  .rank = (int32_t)nth,
				  .method = MT_BY_RINGS };
	struct mt_error err;

	if (!job->is_plain && !below(model, 8))
		like.method = (uint16_t)below(model, MT_BY_RINGS);
	snprintf(like.host, sizeof(like.host), "node%u", nth / 2);
	must(mt_origins_intern(&model->origins, &like, &rank->origin, &err));
	if (has_own_file) {
		job->fds[job->files] = memfd_create("trace", 0);
		must(mt_writer_open(job->fds[job->files++], "trace", false, &rank->writer, &err));
	} else {
		rank->writer = rank[-1].writer;
	}
	if (job->is_plain || below(model, 8))
		sample_clock(model, rank);
	for (uint32_t i = 0; i < QPS; i++)
		start_qp(model, rank, i);
}

void random_job_write(struct random_job *job)
{
	struct model model = { .job = job, .now_ns = START_NS };
	struct mt_error err;

	job->files = 0;
	model.rank_count = 1 + below(&model, RANKS_MAX);
	model.block_records = 8U << below(&model, 4);
	model.jitter_ns = 1U << below(&model, 3) * 6;
	for (uint32_t i = 0; i < model.rank_count; i++)
		start_rank(&model, i, !i || below(&model, 3));
	for (uint32_t i = 0; job->bytes ? model.used < job->size : i < job->steps; i++)
		take_step(&model);
	for (uint32_t i = model.rank_count; i--;) {
		if (i && model.ranks[i].writer == model.ranks[i - 1].writer)
			continue;
		must(mt_writer_finish(model.ranks[i].writer, &err));
		mt_writer_free(model.ranks[i].writer);
	}
	job->duration_ns = model.now_ns - START_NS;
	mt_origins_free(&model.origins);
}
