/*
 * Two ranks with something to hide: confidential writer|target MARKER Each one's standard output
 * must lead to the other's input. The marker, of 8 to 31 characters, goes into payloads, wr_ids,
 * immediates and atomic operands. The writer ends with a write 64 bytes past the target's MR.
 */
#include <string.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

#define BUFFER_BYTES 4096
#define MESSAGE_BYTES 32
#define OVERRUN_BYTES 64

static void meet(void *mine, void *theirs, size_t size)
{
	CHECK_EQ(write(STDOUT_FILENO, mine, size), size);
	CHECK_EQ(read(STDIN_FILENO, theirs, size), size);
}

static void wait_for_peer(void)
{
	char mine = 0, theirs;

	meet(&mine, &theirs, 1);
}

static void post(const struct fx_end *end, enum ibv_wr_opcode opcode, unsigned int flags,
		 uint64_t marker)
{
	const bool atomic = opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
	struct ibv_sge sge = fx_sge(end, 0, atomic ? 8 : MESSAGE_BYTES);
	struct ibv_send_wr wr = fx_wr(end, opcode, &sge);

	wr.wr_id = marker;
	wr.imm_data = (uint32_t)marker;
	wr.send_flags |= flags;
	if (atomic)
		wr.wr.atomic.compare_add = wr.wr.atomic.swap = marker;
	fx_post(end, &wr);
	fx_expect(end->cq, IBV_WC_SUCCESS);
}

static void overrun(const struct fx_end *end)
{
	struct ibv_sge sge = fx_sge(end, 0, 2 * OVERRUN_BYTES);
	struct ibv_send_wr wr = fx_wr(end, IBV_WR_RDMA_WRITE, &sge);

	wr.wr.rdma.remote_addr += BUFFER_BYTES - OVERRUN_BYTES;
	fx_post(end, &wr);
	fx_expect(end->cq, IBV_WC_REM_ACCESS_ERR);
}

static void run_writer(const struct fx_end *end, uint64_t marker)
{
	wait_for_peer();
	post(end, IBV_WR_SEND_WITH_IMM, IBV_SEND_INLINE, marker);
	post(end, IBV_WR_SEND, 0, marker);
	post(end, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, marker);
	post(end, IBV_WR_RDMA_READ, 0, marker);
	post(end, IBV_WR_ATOMIC_CMP_AND_SWP, 0, marker);
	wait_for_peer();
	overrun(end);
}

static void run_target(const struct fx_end *end, uint64_t marker)
{
	fx_recv(end, MESSAGE_BYTES, marker);
	fx_recv(end, MESSAGE_BYTES, marker);
	wait_for_peer();
	fx_expect(end->cq, IBV_WC_SUCCESS);
	fx_expect(end->cq, IBV_WC_SUCCESS);
	wait_for_peer();
}

int main(int argc, char **argv)
{
	const struct fx_options options = { .buffer_bytes = BUFFER_BYTES, .signal_all = true };
	struct fx_device device = fx_open();
	struct fx_end end = fx_end(&device, &options);
	struct fx_peer mine = fx_describe(&end), theirs;
	uint64_t marker;

	CHECK(argc == 3 && strlen(argv[2]) >= sizeof(marker) && strlen(argv[2]) < MESSAGE_BYTES);
	memcpy(&marker, argv[2], sizeof(marker));
	memcpy(end.buffer, argv[2], strlen(argv[2]) + 1);
	meet(&mine, &theirs, sizeof(mine));
	fx_connect(&device, &end, theirs);
	if (!strcmp(argv[1], "writer"))
		run_writer(&end, marker);
	else
		run_target(&end, marker);
	wait_for_peer();
	fx_end_free(&end);
	fx_close(&device);
	return 0;
}
