/*
 * excess trace|log KIND COUNT [FIRST]: a well-formed input with any number of one kind of item, on
 * standard output. The items are numbered from FIRST, so that two traces can be joined.
 */
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "output/dump.h"
#include "trace/data.h"
#include "trace/origin.h"
#include "trace/writer.h"

#define CQN 0x40
#define QPN 0x100
#define KEY 0x1000
#define BUFFER UINT64_C(0x7f0000000000)
/* A send queue cannot have more than 65,536 requests pending. */
#define BUSY_QPS 64

static struct mt_writer *writer; /* NULL for a log */
static struct mt_out out;
static struct mt_origins origins;
static const struct mt_origin *origin;
static struct mt_error err;
static uint64_t now_ns = UINT64_C(1700000000) * MT_NS_PER_S;

static void check(int ret)
{
	if (ret) {
		fprintf(stderr, "excess: %s\n", err.text);
		exit(1);
	}
}

static void emit(enum mt_kind kind, uint32_t number, uint64_t position, const void *data,
		 size_t size)
{
	struct mt_record record = { .origin = origin,
				    .kind = kind,
				    .number = number,
				    .position = position,
				    .data = data,
				    .size = (uint32_t)size,
				    .host_ns = now_ns += 1000,
				    .flags = MT_HAS_HOST_TIME };

	if (!mt_kind_is_entry(kind))
		mt_record_set(&record, data, size);
	if (writer)
		check(mt_writer_add(writer, &record, &err));
	else if (mt_kind_is_entry(kind))
		mt_dump_record(&out, &record);
}

static void become(uint32_t pid)
{
	const struct mt_origin like = { .host = "node",
					.device = "mlx5_sim0",
					.pid = pid,
					.run = 1,
					.rank = MT_NO_RANK,
					.flags = MT_SIMULATED,
					.method = MT_BY_RINGS };

	check(mt_origins_intern(&origins, &like, &origin, &err));
}

static void post_write(uint32_t qpn, uint32_t index)
{
	struct mlx5_wqe_data_seg wqe[3] = { 0 };

	mlx5dv_set_ctrl_seg((void *)wqe, (uint16_t)index, MLX5_OPCODE_RDMA_WRITE, 0, qpn,
			    MLX5_WQE_CTRL_CQ_UPDATE, MT_COUNT(wqe), 0, 0);
	mt_put_be64(&wqe[1], 2 * BUFFER);
	mt_put_be32(&wqe[1].addr, KEY + 1);
	mlx5dv_set_data_seg(&wqe[2], 64, KEY, BUFFER);
	emit(MT_SEND_WQE, qpn, writer ? 0 : BUFFER + (uint64_t)(uint16_t)index * 64, wqe,
	     sizeof(wqe));
}

static void complete_first(uint32_t qpn)
{
	const struct mlx5_cqe64 cqe = {
		.sop_drop_qpn = htobe32(MLX5_OPCODE_RDMA_WRITE << 24 | qpn),
		.op_own = MLX5_CQE_REQ << 4,
	};

	emit(MT_CQE, CQN, 0, &cqe, sizeof(cqe));
}

static void write_once(uint32_t qpn)
{
	const struct mt_qp_data qp = { .site.event = MT_CREATE,
				       .type = MT_QP_RC,
				       .state = IBV_QPS_RTS,
				       .send_cqn = CQN,
				       .recv_cqn = CQN,
				       .srqn = MT_NO_NUMBER,
				       .peer_qpn = MT_NO_NUMBER,
				       .max_send_wr = 16 };

	emit(MT_QP, qpn, 0, &qp, sizeof(qp));
	post_write(qpn, 0);
	complete_first(qpn);
}

static void queues(uint32_t nth)
{
	write_once(QPN + nth);
}

static void regions(uint32_t nth)
{
	const struct mt_mr_data mr = { .site.event = MT_CREATE,
				       .addr = BUFFER,
				       .length = 4096,
				       .lkey = KEY + nth,
				       .rkey = KEY + nth,
				       .access = IBV_ACCESS_LOCAL_WRITE };

	emit(MT_MR, mr.lkey, 0, &mr, sizeof(mr));
}

static void processes(uint32_t nth)
{
	const struct mt_process_data process = { .event = MT_CREATE, .command = "job" };

	become(nth + 1);
	emit(MT_PROCESS, MT_NO_NUMBER, 0, &process, sizeof(process));
	write_once(QPN);
}

static void sends(uint32_t nth)
{
	post_write(QPN + nth % BUSY_QPS, nth / BUSY_QPS);
}

static void receives(uint32_t nth)
{
	struct mlx5_wqe_data_seg wqe;

	mlx5dv_set_data_seg(&wqe, 64, KEY, BUFFER);
	emit(MT_RECV_WQE, QPN + nth % BUSY_QPS, nth / BUSY_QPS, &wqe, sizeof(wqe));
}

/* Every other kind of record that a reader might collect. */
static void remarks(uint32_t nth)
{
	struct mt_info_data info = { .topic = MT_INFO_SETTING + nth % (MT_TOPIC_COUNT - 1) };
	struct mt_module_data module = { .start = (uint64_t)nth << 12 };
	struct mt_loss_data loss = { .cause = MT_LOSS_NOT_SEEN };
	const struct mt_async_data event = { .type = IBV_EVENT_PORT_ERR, .element = MT_OF_PORT };

	snprintf(info.name, sizeof(info.name), "name%u", nth);
	snprintf(info.value, sizeof(info.value), "%u", nth);
	module.end = module.start + 4096;
	snprintf(module.path, sizeof(module.path), "/nowhere/lib%u.so", nth);
	snprintf(loss.text, sizeof(loss.text), "loss %u", nth);
	emit(MT_INFO, nth, 0, &info, sizeof(info));
	emit(MT_MODULE, MT_NO_NUMBER, 0, &module, sizeof(module));
	emit(MT_LOSS, MT_NO_NUMBER, 0, &loss, sizeof(loss));
	emit(MT_ASYNC_EVENT, nth, 0, &event, sizeof(event));
}

static const struct {
	const char *name;
	void (*make)(uint32_t nth);
} kinds[] = {
	{ "queues", queues }, { "regions", regions },	{ "processes", processes },
	{ "sends", sends },   { "receives", receives }, { "remarks", remarks },
};

int main(int argc, char **argv)
{
	uint64_t count, first = 0;
	size_t kind = 0;

	while (argc > 2 && kind < MT_COUNT(kinds) && strcmp(argv[2], kinds[kind].name) != 0)
		kind++;
	if (argc < 4 || kind == MT_COUNT(kinds) || !mt_parse_u64(argv[3], &count) ||
	    (argc > 4 && !mt_parse_u64(argv[4], &first))) {
		fputs("usage: excess trace|log KIND COUNT [FIRST]\n", stderr);
		return 2;
	}
	mt_out_init(&out, STDOUT_FILENO, "standard output");
	if (!strcmp(argv[1], "trace"))
		check(mt_writer_open(STDOUT_FILENO, out.name, false, &writer, &err));
	become(1);
	for (uint64_t nth = first; nth < first + count; nth++)
		kinds[kind].make((uint32_t)nth);
	/* So that every input has a request that completed. */
	write_once(QPN - 1);
	check(writer ? mt_writer_finish(writer, &err) : mt_out_flush(&out, &err));
	mt_writer_free(writer);
	mt_origins_free(&origins);
	return 0;
}
