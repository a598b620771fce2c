/* Prints how many commands libibverbs sent by write(), which it does when an ioctl is refused. */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

static unsigned int writes;

__attribute__((visibility("default"))) ssize_t write(int fd, const void *data, size_t bytes)
{
	writes++;
	return ((__typeof__(&write))dlsym(RTLD_NEXT, "write"))(fd, data, bytes);
}

int main(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct fx_device device = fx_open();
	struct fx_options options = { .srq = ibv_create_srq(device.pd, &attr) };
	struct fx_end a, b;

	CHECK(options.srq);
	fx_pair(&device, &options, &a, &b);
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_destroy_srq(options.srq), 0);
	fx_close(&device);
	printf("%u\n", writes);
	return 0;
}
