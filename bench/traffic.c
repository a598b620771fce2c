/*
 * Seeded traffic of any length for the benchmarks of the readers, on standard output:
 *
 *   traffic log|trace perftest|mixed ENTRIES [QPS]
 *   traffic job perftest|mixed ENTRIES QPS RANKS FOLDER
 *
 * perftest is ib_write_bw -Q 1: one QP, 128 writes in flight. mixed picks QP, operation, size,
 * place and signaling at random. Both have a NIC's signatures, and noise in every time.
 *
 * A job is a trace of ENTRIES for each rank, written into FOLDER. The ranks run at the same time,
 * each on a host of its own with the same QP numbers, and are connected in pairs.
 */
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "output/dump.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/writer.h"

#define DEPTH 128
#define RING_BLOCKS 256
#define CQN 0x1a9e
#define FIRST_QPN 0x24d
#define KEY 0x1fe9a5
#define BUFFER UINT64_C(0x7f3a5c000000)
#define BUFFER_BYTES (16 << 20)
#define START_NS (UINT64_C(1700000000) * MT_NS_PER_S)

struct queue {
	uint16_t next_index, receives;
};

static struct {
	bool mixed;
	uint32_t qps;
	struct queue *queues;
	struct mt_writer *writer; /* NULL for a log */
	struct mt_out out;
	const struct mt_origin *origin;
	uint64_t seed, now_ns, entries, cqes;
	struct mlx5_cqe64 flight[DEPTH];
	struct mt_error err;
} gen = { .now_ns = START_NS };

static uint32_t below(uint32_t limit)
{
	gen.seed += UINT64_C(0x9e3779b97f4a7c15);
	return (uint32_t)(mt_mix64(gen.seed) % limit);
}

static void check(int ret)
{
	if (ret) {
		fprintf(stderr, "traffic: %s\n", gen.err.text);
		exit(1);
	}
}

static void emit(enum mt_kind kind, uint32_t number, uint64_t position, const void *data,
		 size_t size)
{
	struct mt_record record = { .origin = gen.origin,
				    .kind = kind,
				    .number = number,
				    .data = data,
				    .size = (uint32_t)size,
				    .position = gen.writer ? 0 : position,
				    .tid = 4711,
				    .host_ns = gen.now_ns,
				    .flags = MT_HAS_HOST_TIME };

	gen.entries += mt_kind_is_entry(kind);
	if (gen.writer)
		check(mt_writer_add(gen.writer, &record, &gen.err));
	else
		mt_dump_record(&gen.out, &record);
}

static void describe(void)
{
	const struct mt_clock_data clock = { .ticks = gen.now_ns / 3331, .khz = 1000000 };
	const struct mt_mr_data mr = { .site.event = MT_CREATE,
				       .addr = BUFFER,
				       .length = 2 * BUFFER_BYTES,
				       .lkey = KEY,
				       .rkey = KEY,
				       .access = 15 };
	struct mt_qp_data qp = { .site.event = MT_CREATE,
				 .type = MT_QP_RC,
				 .state = IBV_QPS_RTS,
				 .send_cqn = CQN,
				 .recv_cqn = CQN,
				 .srqn = MT_NO_NUMBER,
				 .peer_qpn = MT_NO_NUMBER,
				 .max_send_wr = RING_BLOCKS };

	emit(MT_CLOCK, MT_NO_NUMBER, 0, &clock, sizeof(clock));
	emit(MT_MR, KEY, 0, &mr, sizeof(mr));
	for (uint32_t i = 0; i < gen.qps; i++) {
		if (gen.origin->rank != MT_NO_RANK) {
			qp.peer_qpn = FIRST_QPN + i;
			qp.lid = 1 + (uint32_t)gen.origin->rank;
			qp.peer_lid = 1 + ((uint32_t)gen.origin->rank ^ 1);
		}
		emit(MT_QP, FIRST_QPN + i, 0, &qp, sizeof(qp));
	}
}

/* Returns the WQE's size in units. */
static uint8_t fill_segments(struct mlx5_wqe_data_seg *wqe, uint8_t opcode, uint32_t length)
{
	const uint64_t offset = gen.mixed ? below(BUFFER_BYTES / 4096) * 4096 : 0;
	uint8_t units = 1;

	if (opcode != MLX5_OPCODE_SEND) {
		mt_put_be64(&wqe[units], BUFFER + 0x4000000000 + offset);
		mt_put_be64(&wqe[units++].addr, (uint64_t)(KEY + 0x100) << 32);
	}
	if (length > 64 || opcode == MLX5_OPCODE_RDMA_READ) {
		mlx5dv_set_data_seg(&wqe[units], length, KEY, BUFFER + offset);
		return units + 1;
	}
	wqe[units].byte_count = htobe32(length | MLX5_INLINE_SEG);
	return (uint8_t)(units + MT_DIV_UP(length + 4, 16));
}

/* Posts one request, and gives the CQE that it will have: none has sop_drop_qpn 0. */
static struct mlx5_cqe64 post(void)
{
	static const uint8_t opcodes[] = { MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_SEND,
					   MLX5_OPCODE_RDMA_READ };
	const uint32_t nth = below(gen.qps), qpn = FIRST_QPN + nth;
	const uint8_t opcode = opcodes[gen.mixed ? below(MT_COUNT(opcodes)) : 0];
	const uint32_t length = gen.mixed ? 16U << below(13) : 65536;
	struct queue *queue = &gen.queues[nth];
	const uint16_t index = queue->next_index;
	const bool signaled = !gen.mixed || below(2);
	struct mlx5_wqe_data_seg wqe[8] = { 0 };
	uint8_t units;

	if (gen.mixed && !below(5))
		return (struct mlx5_cqe64){ .byte_cnt = htobe32(length),
					    .sop_drop_qpn = htobe32(qpn),
					    .srqn_uidx = htobe32(nth),
					    .wqe_counter = htobe16(queue->receives++),
					    .op_own = MLX5_CQE_RESP_SEND << 4 };
	units = fill_segments(wqe, opcode, length);
	mlx5dv_set_ctrl_seg((void *)wqe, index, opcode, 0, qpn,
			    signaled ? MLX5_WQE_CTRL_CQ_UPDATE : 0, units, 0, 0);
	queue->next_index = (uint16_t)(index + MT_DIV_UP(units, 4));
	emit(MT_SEND_WQE, qpn,
	     0x55d0c8a41000 + (uint64_t)(nth * RING_BLOCKS + index % RING_BLOCKS) * 64, wqe,
	     units * sizeof(*wqe));
	if (!signaled)
		return (struct mlx5_cqe64){ 0 };
	return (struct mlx5_cqe64){ .byte_cnt =
					    htobe32(opcode == MLX5_OPCODE_RDMA_READ ? length : 0),
				    .sop_drop_qpn = htobe32((uint32_t)opcode << 24 | qpn),
				    .srqn_uidx = htobe32(nth),
				    .wqe_counter = htobe16(index) };
}

static void complete(struct mlx5_cqe64 *cqe, uint64_t start_ns)
{
	const uint8_t *bytes = (const uint8_t *)cqe;
	uint8_t sum = (uint8_t)(0xff ^ gen.cqes ^ gen.cqes >> 8);

	if (!cqe->sop_drop_qpn)
		return;
	cqe->timestamp = htobe64(start_ns / 3331 + gen.now_ns - start_ns - 900 - below(16));
	cqe->op_own |= gen.cqes++ / 4096 % 2;
	for (size_t i = 0; i < sizeof(*cqe); i++)
		sum ^= bytes[i];
	cqe->signature = sum;
	emit(MT_CQE, CQN, 0, cqe, sizeof(*cqe));
}

static void generate(int fd, bool is_log, int32_t rank, uint64_t entries)
{
	struct mt_origin like = { .host = "bench",
				  .device = "mlx5_sim0",
				  .pid = 4711,
				  .run = 1,
				  .rank = rank,
				  .flags = MT_SIMULATED,
				  .method = MT_BY_RINGS };
	static struct mt_origins origins;
	const uint64_t start_ns = gen.now_ns;

	if (rank != MT_NO_RANK)
		snprintf(like.host, sizeof(like.host), "node%d", rank);
	gen.entries = gen.cqes = 0;
	gen.queues = calloc(gen.qps, sizeof(*gen.queues));
	check(gen.queues ? mt_origins_intern(&origins, &like, &gen.origin, &gen.err) :
			   mt_fail_memory(&gen.err));
	mt_out_init(&gen.out, fd, "the output");
	if (!is_log)
		check(mt_writer_open(fd, gen.out.name, false, &gen.writer, &gen.err));
	describe();
	for (size_t turn = 0, draining = 0; draining < DEPTH; turn++) {
		struct mlx5_cqe64 *slot = &gen.flight[turn % DEPTH];

		gen.now_ns += gen.mixed ? 100 + below(2000) : 2950 + below(16);
		complete(slot, start_ns);
		gen.now_ns += 40 + below(16);
		draining += gen.entries >= entries;
		*slot = draining ? (struct mlx5_cqe64){ 0 } : post();
	}
	check(gen.writer ? mt_writer_finish(gen.writer, &gen.err) :
			   mt_out_flush(&gen.out, &gen.err));
	mt_writer_free(gen.writer);
	free(gen.queues);
}

static void generate_job(const char *folder, uint64_t ranks, uint64_t entries)
{
	for (int32_t rank = 0; rank < (int32_t)ranks; rank++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/%d.mlx5t", folder, rank);

		const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

		check(fd < 0 ? mt_fail_errno(&gen.err, "cannot create %s", path) : 0);
		gen.now_ns = START_NS + below(3000);
		generate(fd, false, rank, entries);
		close(fd);
	}
}

int main(int argc, char **argv)
{
	const bool is_job = argc > 1 && !strcmp(argv[1], "job");
	uint64_t entries, qps = 1, ranks = 0;

	if (argc < 4 || !mt_parse_u64(argv[3], &entries) ||
	    (argc > 4 && !mt_parse_u64(argv[4], &qps)) || !qps ||
	    (is_job && (argc != 7 || !mt_parse_u64(argv[5], &ranks)))) {
		fputs("usage: traffic log|trace perftest|mixed ENTRIES [QPS]\n"
		      "       traffic job perftest|mixed ENTRIES QPS RANKS FOLDER\n",
		      stderr);
		return 2;
	}
	gen.mixed = !strcmp(argv[2], "mixed");
	gen.qps = (uint32_t)qps;
	if (is_job)
		generate_job(argv[6], ranks, entries);
	else
		generate(STDOUT_FILENO, strcmp(argv[1], "trace") != 0, MT_NO_RANK, entries);
	return 0;
}
