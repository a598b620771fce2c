/*
 * nccl_transport LIBRARY OFFSET COUNT BYTES: sends COUNT messages to itself through the real NCCL's
 * InfiniBand transport, in host memory, and prints "ok" if all were right. NCCL does not export the
 * transport, so OFFSET is where nm finds ncclNetIb.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) check(!(call), #call)
#define HOST_MEMORY 1
#define HANDLE_BYTES 256

/* The start of NCCL's interface for network plugins, as it is since version 11. */
struct net {
	const char *name;
	int (*init)(void **context, uint64_t id, int *traffic_class, void *log, void *profile);
	int (*devices)(int *count);
	void *properties;
	int (*listen)(void *context, int device, void *handle, void **listener);
	int (*connect)(void *context, int device, void *handle, void **end, void **on_device);
	int (*accept)(void *listener, void **end, void **on_device);
	int (*reg)(void *end, void *data, size_t bytes, int type, void **region);
	void *reg_dmabuf;
	int (*dereg)(void *end, void *region);
	int (*send)(void *end, void *data, size_t bytes, int tag, void *region, void *profile,
		    void **request);
	int (*recv)(void *end, int count, void **data, size_t *bytes, int *tags, void **regions,
		    void **profiles, void **request);
	void *flush;
	int (*test)(void *request, int *done, int *bytes);
	int (*close_send)(void *end);
	int (*close_recv)(void *end);
	int (*close_listen)(void *listener);
};

struct end {
	void *handle, *data, *region, *request;
	int done;
};

static const struct net *net;

static void check(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "nccl_transport: %s failed\n", what);
		exit(1);
	}
}

/* Neither call waits, so one thread can be both ends. */
static void connect_ends(struct end *sender, struct end *receiver)
{
	void *context, *listener, *unused = NULL;
	char address[HANDLE_BYTES] = { 0 };
	int default_class = -1, devices;

	OK(net->init(&context, 1, &default_class, NULL, NULL));
	OK(net->devices(&devices));
	check(devices > 0, "finding a device");
	OK(net->listen(context, 0, address, &listener));
	while (!sender->handle || !receiver->handle) {
		if (!sender->handle)
			OK(net->connect(context, 0, address, &sender->handle, &unused));
		if (!receiver->handle)
			OK(net->accept(listener, &receiver->handle, &unused));
	}
	OK(net->close_listen(listener));
}

static void give_buffer(struct end *end, size_t bytes)
{
	OK(posix_memalign(&end->data, 4096, bytes));
	OK(net->reg(end->handle, end->data, bytes, HOST_MEMORY, &end->region));
}

static void advance(struct end *end)
{
	int bytes;

	if (end->request && !end->done)
		OK(net->test(end->request, &end->done, &bytes));
}

static void transfer(struct end *sender, struct end *receiver, size_t bytes)
{
	void *profile = NULL;
	int tag = 0;

	sender->request = receiver->request = NULL;
	sender->done = receiver->done = 0;
	while (!sender->done || !receiver->done) {
		if (!receiver->request)
			OK(net->recv(receiver->handle, 1, &receiver->data, &bytes, &tag,
				     &receiver->region, &profile, &receiver->request));
		if (!sender->request)
			OK(net->send(sender->handle, sender->data, bytes, tag, sender->region, NULL,
				     &sender->request));
		advance(sender);
		advance(receiver);
	}
}

int main(int argc, char **argv)
{
	struct end sender = { 0 }, receiver = { 0 };
	void *library = argc == 5 ? dlopen(argv[1], RTLD_LAZY) : NULL;
	struct link_map *map;

	check(library && !dlinfo(library, RTLD_DI_LINKMAP, &map), "loading NCCL");
	net = (const void *)(map->l_addr + strtoul(argv[2], NULL, 16));

	const size_t bytes = strtoul(argv[4], NULL, 0);

	connect_ends(&sender, &receiver);
	give_buffer(&sender, bytes);
	give_buffer(&receiver, bytes);
	for (long left = strtol(argv[3], NULL, 0); left; left--) {
		memset(sender.data, (uint8_t)left, bytes);
		transfer(&sender, &receiver, bytes);
		OK(memcmp(sender.data, receiver.data, bytes));
	}
	OK(net->dereg(sender.handle, sender.region));
	OK(net->dereg(receiver.handle, receiver.region));
	OK(net->close_send(sender.handle));
	OK(net->close_recv(receiver.handle));
	puts("ok");
	return 0;
}
