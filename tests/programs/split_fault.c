/*
 * Two of these talk over a socket on standard input. The one with an argument writes that many
 * bytes past the end of the other's MR, so it takes both traces to see the fault.
 */
#include <stdlib.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

static void swap(int fd, void *bytes, size_t size)
{
	CHECK_EQ(write(fd, bytes, size), size);
	CHECK_EQ(read(fd, bytes, size), size);
}

static void run_end(int fd, bool writes, uint32_t past_bytes)
{
	struct fx_device device = fx_open();
	struct fx_end end = fx_end(&device, NULL);
	struct fx_peer peer = fx_describe(&end);
	char ready = 0;

	swap(fd, &peer, sizeof(peer));
	fx_connect(&device, &end, peer);
	swap(fd, &ready, 1);
	if (writes) {
		end.peer.address += end.options.buffer_bytes - 1024 + past_bytes;
		fx_send(&end, IBV_WR_RDMA_WRITE, 1024, 0);
		fx_expect(end.cq, past_bytes ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
	}
	swap(fd, &ready, 1);
	fx_end_free(&end);
	fx_close(&device);
}

int main(int argc, char **argv)
{
	run_end(STDIN_FILENO, argc > 1, argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0);
	return 0;
}
