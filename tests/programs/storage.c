/*
 * storage queued|unpolled|apart: one process reads 4 KiB again and again, and writes 1 MiB now and
 * then. Each case waits for completions and never for a time, so a loaded machine changes nothing.
 *
 *   queued    A few reads are posted behind each write, on its QP.
 *   unpolled  The write's completion takes 20 ms to handle, while a longer read completes.
 *   apart     The same requests, one after another.
 */
#include "tests/programs/lib/fixture.h"
#include "tests/programs/lib/planted.h"

#define WRITES 4
#define READS_BETWEEN 50
#define READS_BEHIND 3
#define READ_BYTES 4096
#define WRITE_BYTES (1 << 20)
#define WRITE_ID 0x77

static void read_alone(const struct fx_end *end, int count)
{
	for (int i = 0; i < count; i++) {
		fx_send(end, IBV_WR_RDMA_READ, READ_BYTES, 1);
		fx_expect(end->cq, IBV_WC_SUCCESS);
	}
}

int main(int argc, char **argv)
{
	const struct fx_options options = { .buffer_bytes = WRITE_BYTES };
	const char *mode = argc == 2 ? argv[1] : "";
	const bool queued = !strcmp(mode, "queued"), unpolled = !strcmp(mode, "unpolled");
	const int behind = queued ? READS_BEHIND : unpolled;
	struct fx_device device = fx_open();
	struct fx_end client, server;

	CHECK(queued || unpolled || !strcmp(mode, "apart"));
	fx_pair(&device, &options, &client, &server);
	for (int i = 0; i < WRITES; i++) {
		read_alone(&client, READS_BETWEEN);
		fx_send(&client, IBV_WR_RDMA_WRITE, WRITE_BYTES, WRITE_ID);
		for (int j = 0; j < behind; j++)
			fx_send(&client, IBV_WR_RDMA_READ, queued ? READ_BYTES : WRITE_BYTES / 4,
				1);
		CHECK_EQ(fx_expect(client.cq, IBV_WC_SUCCESS).wr_id, WRITE_ID);
		if (unpolled)
			planted_sleep(20000);
		for (int j = 0; j < behind; j++)
			fx_expect(client.cq, IBV_WC_SUCCESS);
	}
	fx_pair_free(&client, &server);
	fx_close(&device);
	return 0;
}
