/* Queues and keys that are made by firmware commands. The bit offsets are those of mlx5_ifc.h. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/programs/lib/direct.h"

enum {
	/* One umem holds it all: rings of 8 entries, then doorbell records. */
	CQ_AT = 0,
	SQ_AT = 512,
	SRQ_AT = 1024,
	CQ_RECORD_AT = 2048,
	QP_RECORD_AT = 2112,
	SRQ_RECORD_AT = 2176,
	UMEM_BYTES = 4096,
	QPC = 192,
	PATH = QPC + 192,
	PSN = 0xfffff0, /* the fixture's */
	COMPLETION_EVENT = 0x00,
	LAST_WQE_EVENT = 0x13,
};

struct command {
	uint8_t in[272 + 32];
	uint8_t out[272];
};

struct object {
	struct mlx5dv_devx_obj *handle;
	uint32_t number;
};

static struct ibv_context *context;
static struct mlx5dv_devx_umem *umem;
static uint8_t *memory;
static uint32_t pdn;
static struct object cq, srq, qp;
static struct fx_end ours, peer; /* `ours` only lends its buffer */
static uint32_t polled;

static void set(struct command *command, unsigned int bit, unsigned int width, uint64_t value)
{
	for (unsigned int at = bit + width; at-- > bit; value >>= 1) {
		command->in[at / 8] &= (uint8_t) ~(0x80 >> at % 8);
		command->in[at / 8] |= value & 1 ? 0x80 >> at % 8 : 0;
	}
}

static uint32_t word_at(const uint8_t *bytes)
{
	return be32toh(*(const volatile uint32_t *)bytes);
}

static struct command command_for(uint16_t opcode, uint32_t number)
{
	struct command command = { 0 };

	set(&command, 0, 16, opcode);
	set(&command, 72, 24, number);
	return command;
}

static struct object try_create(struct command *command)
{
	struct object made = { .handle = mlx5dv_devx_obj_create(context, command->in,
								sizeof(command->in), command->out,
								sizeof(command->out)) };

	made.number = word_at(command->out + 8) & 0xffffff;
	return made;
}

static struct object create(struct command command)
{
	struct object made = try_create(&command);

	CHECK(made.handle);
	return made;
}

static int modify(struct command *command)
{
	return mlx5dv_devx_obj_modify(qp.handle, command->in, sizeof(command->in), command->out,
				      sizeof(command->out));
}

static struct command cq_command(void)
{
	struct command command = command_for(0x400, 0);

	set(&command, 128 + 32, 32, umem->umem_id);
	set(&command, 128 + 99, 5, 3);
	set(&command, 128 + 448, 64, CQ_RECORD_AT);
	set(&command, 640, 64, CQ_AT);
	set(&command, 704, 32, umem->umem_id);
	return command;
}

/* Cyclic, with one pointer behind each WQE's header. */
static struct command srq_command(void)
{
	struct command command = command_for(0x90c, 0);

	set(&command, 640, 4, 1);
	set(&command, 640 + 72, 24, pdn);
	set(&command, 640 + 128, 64, SRQ_RECORD_AT);
	set(&command, 640 + 268, 4, 5);
	set(&command, 640 + 283, 5, 3);
	set(&command, 640 + 320, 32, umem->umem_id);
	set(&command, 640 + 352, 32, umem->umem_id);
	set(&command, 640 + 384, 64, SRQ_AT);
	return command;
}

static struct command qp_command(void)
{
	struct command command = command_for(0x500, 0);

	set(&command, QPC + 40, 24, pdn);
	set(&command, QPC + 81, 4, 3);
	set(&command, QPC + 136, 24, 0xabcdef);
	set(&command, QPC + 1000, 24, cq.number);
	set(&command, QPC + 1256, 24, cq.number);
	set(&command, QPC + 1280, 64, QP_RECORD_AT);
	set(&command, QPC + 1381, 3, 1);
	set(&command, QPC + 1384, 24, srq.number);
	set(&command, QPC + 1824, 32, umem->umem_id);
	set(&command, 2048, 64, SQ_AT);
	set(&command, 2112, 32, umem->umem_id);
	return command;
}

/* Each step takes its own part of one context. */
static void connect_to_peer(const struct fx_device *device)
{
	struct command command = command_for(0, qp.number);

	set(&command, QPC + 64, 3, device->mtu);
	set(&command, QPC + 168, 24, peer.qp->qp_num);
	set(&command, PATH + 48, 16, device->address.dlid);
	set(&command, PATH + 64, 5, 18);
	set(&command, PATH + 72, 8, device->address.grh.sgid_index);
	memcpy(command.in + (PATH + 128) / 8, &device->address.grh.dgid, 16);
	set(&command, PATH + 296, 8, 1);
	set(&command, QPC + 968, 24, PSN);
	set(&command, QPC + 1168, 3, 7);
	set(&command, QPC + 1192, 24, PSN);
	for (uint16_t opcode = 0x502; opcode <= 0x504; opcode++) {
		set(&command, 0, 16, opcode);
		CHECK_EQ(modify(&command), 0);
	}
	fx_connect(device, &peer,
		   (struct fx_peer){ qp.number, ours.mr->rkey, (uintptr_t)ours.buffer });
}

static void set_up(const struct fx_device *device)
{
	struct mlx5dv_pd pd = { 0 };

	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { device->pd, &pd } }, MLX5DV_OBJ_PD),
		 0);
	context = device->context;
	pdn = pd.pdn;
	polled = 0;
	memory = aligned_alloc(UMEM_BYTES, UMEM_BYTES);
	CHECK(memory);
	memset(memory, 0, UMEM_BYTES);
	memset(memory + CQ_AT, 0xff, SQ_AT - CQ_AT);
	umem = mlx5dv_devx_umem_reg(context, memory, UMEM_BYTES, IBV_ACCESS_LOCAL_WRITE);
	CHECK(umem);
	ours = fx_end(device, NULL);
	peer = fx_end(device, NULL);
	cq = create(cq_command());
	srq = create(srq_command());
	qp = create(qp_command());
	connect_to_peer(device);
}

static void tear_down(void)
{
	CHECK_EQ(mlx5dv_devx_obj_destroy(qp.handle), 0);
	CHECK_EQ(mlx5dv_devx_obj_destroy(srq.handle), 0);
	CHECK_EQ(mlx5dv_devx_obj_destroy(cq.handle), 0);
	CHECK_EQ(mlx5dv_devx_umem_dereg(umem), 0);
	free(memory);
	fx_pair_free(&ours, &peer);
}

static void ring(size_t record_at, uint32_t value)
{
	__atomic_store_n((uint32_t *)(memory + record_at), htobe32(value), __ATOMIC_RELEASE);
}

static void post_send(uint16_t index)
{
	struct mlx5_wqe_ctrl_seg *control = (void *)(memory + SQ_AT + (size_t)index % 8 * 64);

	mlx5dv_set_ctrl_seg(control, index, MLX5_OPCODE_SEND, 0, qp.number, MLX5_WQE_CTRL_CQ_UPDATE,
			    2, 0, 0);
	mlx5dv_set_data_seg((void *)(control + 1), 100, ours.mr->lkey, (uintptr_t)ours.buffer);
	ring(QP_RECORD_AT + 4, index + 1U);
}

static void expect_cqe(uint8_t opcode, uint16_t wqe_counter)
{
	struct mlx5_cqe64 *cqe = (void *)(memory + CQ_AT + (size_t)polled % 8 * 64);
	uint64_t start_ns = fx_now_ns();

	while ((__atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE) & 1) != (polled / 8 & 1)) {
		CHECK(fx_now_ns() - start_ns < UINT64_C(60000000000));
		usleep(10);
	}
	CHECK_EQ(mlx5dv_get_cqe_opcode(cqe), opcode);
	CHECK_EQ(be16toh(cqe->wqe_counter), wqe_counter);
	CHECK_EQ(be32toh(cqe->sop_drop_qpn) & 0xffffff, qp.number);
	CHECK_EQ(be32toh(cqe->srqn_uidx), 0xabcdef);
	ring(CQ_RECORD_AT, ++polled);
}

/* A cyclic SRQ counts its WQEs on, beyond the ring's size. */
static void echoes(struct fx_device *device)
{
	set_up(device);
	for (uint16_t i = 0; i < 20; i++) {
		memset(ours.buffer, i + 1, 100);
		fx_recv(&peer, 100, 0);
		post_send(i);
		expect_cqe(MLX5_CQE_REQ, i);
		fx_expect(peer.cq, IBV_WC_SUCCESS);
		mlx5dv_set_data_seg((void *)(memory + SRQ_AT + (size_t)i % 8 * 32 + 16), 100,
				    ours.mr->lkey, (uintptr_t)ours.buffer + 1000);
		ring(SRQ_RECORD_AT, i + 1U);
		fx_send(&peer, IBV_WR_SEND, 100, 0);
		fx_expect(peer.cq, IBV_WC_SUCCESS);
		expect_cqe(MLX5_CQE_RESP_SEND, i);
		CHECK(!memcmp(ours.buffer + 1000, ours.buffer, 100));
	}
	tear_down();
}

static void sends_arrive(uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		fx_recv(&peer, 100, 0);
		post_send(i);
		expect_cqe(MLX5_CQE_REQ, i);
		fx_expect(peer.cq, IBV_WC_SUCCESS);
	}
}

/* As UCX does: the ring is cleared and the doorbell record is not. The second round repeats it. */
static void reset_with_old_record(struct fx_device *device)
{
	static const uint16_t counts[] = { 1, 1, 3, 11, 2 };

	set_up(device);
	for (size_t i = 0; i < sizeof(counts) / sizeof(counts[0]); i++) {
		struct command reset = command_for(0x50a, qp.number);

		sends_arrive(counts[i]);
		CHECK_EQ(modify(&reset), 0);
		/* Old WQEs must not be sent again either. */
		if (counts[i] != 3)
			memset(memory + SQ_AT, 0, SRQ_AT - SQ_AT);
		fx_set_state(peer.qp, IBV_QPS_RESET);
		fx_init(&peer);
		connect_to_peer(device);
	}
	tear_down();
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

static struct mlx5dv_devx_event_channel *subscribed(const struct object *object, uint16_t type,
						    unsigned int flags)
{
	struct mlx5dv_devx_event_channel *channel =
		mlx5dv_devx_create_event_channel(context, flags);

	CHECK(channel);
	CHECK_EQ(mlx5dv_devx_subscribe_devx_event(channel, object->handle, sizeof(type), &type,
						  object->number),
		 0);
	return channel;
}

static void completion_events(struct fx_device *device)
{
	struct mlx5dv_devx_event_channel *channel;
	struct mlx5dv_devx_async_event_hdr event;
	int counter = eventfd(0, 0);
	eventfd_t count;

	set_up(device);
	channel = subscribed(&cq, COMPLETION_EVENT,
			     MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA);
	CHECK_EQ(mlx5dv_devx_subscribe_devx_event_fd(channel, counter, cq.handle, COMPLETION_EVENT),
		 0);
	for (uint16_t i = 0; i < 6; i++) {
		if (i % 2)
			ring(CQ_RECORD_AT + 4, MLX5_CQ_DB_REQ_NOT | polled);
		CHECK(!is_readable(channel->fd) && !is_readable(counter));
		fx_recv(&peer, 100, 0);
		post_send(i);
		expect_cqe(MLX5_CQE_REQ, i);
		if (!(i % 2))
			continue;
		fx_await_readable(channel->fd);
		CHECK_EQ(mlx5dv_devx_get_event(channel, &event, sizeof(event)), sizeof(event));
		CHECK_EQ(event.cookie, cq.number);
		CHECK(!eventfd_read(counter, &count) && count == 1);
	}
	mlx5dv_devx_destroy_event_channel(channel);
	close(counter);
	tear_down();
}

static void last_wqe_event(struct fx_device *device)
{
	struct mlx5dv_devx_event_channel *channel;
	struct command command;
	_Alignas(8) uint8_t event[128];

	set_up(device);
	channel = subscribed(&qp, LAST_WQE_EVENT, 0);
	command = command_for(0x507, qp.number);
	CHECK_EQ(modify(&command), 0);
	fx_await_readable(channel->fd);
	CHECK_EQ(mlx5dv_devx_get_event(channel, (void *)event, sizeof(event)), 8 + 64);
	CHECK_EQ(event[8 + 1], LAST_WQE_EVENT);
	CHECK_EQ(word_at(event + 8 + 56), qp.number);
	CHECK(!is_readable(context->async_fd));
	post_send(0);
	expect_cqe(MLX5_CQE_REQ_ERR, 0);
	command = command_for(0x50b, qp.number);
	CHECK_EQ(mlx5dv_devx_obj_query(qp.handle, command.in, 16, command.out, sizeof(command.out)),
		 0);
	CHECK_EQ(command.out[QPC / 8] >> 4, 6);
	CHECK_EQ(word_at(command.out + (QPC + 160) / 8) & 0xffffff, peer.qp->qp_num);
	tear_down();
	mlx5dv_devx_destroy_event_channel(channel);
}

/* Two pieces of 1 KiB, in the wrong order, that start at 0x7000. The key claims a third. */
static void key_of_equal_entries(struct fx_device *device)
{
	struct command command = command_for(0x200, 0);
	struct object key;

	set_up(device);
	set(&command, 128 + 18, 6, 0x3f);
	set(&command, 128 + 56, 8, 0x42);
	set(&command, 128 + 104, 24, pdn);
	set(&command, 128 + 128, 64, 0x7000);
	set(&command, 128 + 192, 64, 3072);
	set(&command, 128 + 416, 32, 2);
	set(&command, 128 + 475, 5, 10);
	set(&command, 768, 32, 2);
	for (unsigned int i = 0; i < 2; i++) {
		set(&command, 2176 + 128 * i + 32, 32, ours.mr->lkey);
		set(&command, 2176 + 128 * i + 64, 64, (uintptr_t)ours.buffer + (i ? 0 : 4096));
	}
	key = create(command);
	peer.peer.rkey = key.number << 8 | 0x42;
	peer.peer.address = 0x7000 + 1022;
	memcpy(peer.buffer, "abcd", 5);
	fx_send(&peer, IBV_WR_RDMA_WRITE, 4, 0);
	fx_expect(peer.cq, IBV_WC_SUCCESS);
	CHECK(!memcmp(ours.buffer + 4096 + 1022, "ab", 3) && !memcmp(ours.buffer, "cd", 3));
	peer.peer.address += 1024;
	fx_send(&peer, IBV_WR_RDMA_WRITE, 4, 0);
	fx_expect(peer.cq, IBV_WC_REM_ACCESS_ERR);
	CHECK_EQ(mlx5dv_devx_obj_destroy(key.handle), 0);
	tear_down();
}

static void refused_commands(struct fx_device *device)
{
	enum {
		BAD_PARAMETER = 0x03,
		BAD_RESOURCE = 0x05,
		BAD_QP_STATE = 0x10
	};
	static const struct {
		struct command (*make)(void);
		unsigned int bit;
		unsigned int width;
		uint64_t value;
		uint8_t status;
	} cases[] = {
		{ cq_command, 704, 32, 9999, BAD_RESOURCE }, /* no such umem */
		{ cq_command, 128 + 99, 5, 7, BAD_RESOURCE }, /* longer than its umem */
		{ cq_command, 640, 64, UINT64_MAX - 63, BAD_RESOURCE },
		{ cq_command, 128 + 17, 1, 1, BAD_PARAMETER }, /* compressed */
		{ srq_command, 640 + 268, 4, 4, BAD_PARAMETER }, /* no room for a pointer */
		{ qp_command, QPC + 1280, 64, UMEM_BYTES - 4, BAD_RESOURCE },
		{ qp_command, QPC + 1000, 24, 0xffffff, BAD_PARAMETER }, /* no such CQ */
		{ qp_command, QPC + 1384, 24, 0, BAD_PARAMETER }, /* no such SRQ */
		{ qp_command, QPC + 8, 8, 3, BAD_PARAMETER }, /* XRC */
	};
	struct command command;

	set_up(device);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		command = cases[i].make();
		set(&command, cases[i].bit, cases[i].width, cases[i].value);
		CHECK(!try_create(&command).handle && errno == EREMOTEIO);
		CHECK_EQ(command.out[0], cases[i].status);
	}
	command = qp_command();
	CHECK(!mlx5dv_devx_obj_create(context, command.in, 64, command.out, 16));
	command = command_for(0x900, 0); /* a TIR */
	CHECK(!try_create(&command).handle && errno == EOPNOTSUPP);
	command = command_for(0x503, qp.number);
	CHECK(modify(&command) && command.out[0] == BAD_QP_STATE);
	CHECK_EQ(mlx5dv_devx_obj_destroy(cq.handle), EBUSY);
	CHECK_EQ(mlx5dv_devx_umem_dereg(umem), EBUSY);
	tear_down();
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(echoes),
		FX_CASE(reset_with_old_record),
		FX_CASE(completion_events),
		FX_CASE(last_wqe_event),
		FX_CASE(key_of_equal_entries),
		FX_CASE(refused_commands),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
