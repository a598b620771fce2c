/*
 * ucx_puts CASE TRANSPORT ENDPOINTS COUNT: short puts through UCX's transport layer, on endpoints
 * that are connected to this process. It prints "ok" if the last put arrived. The cases:
 *   spread   COUNT puts, on the endpoints in turn
 *   bypass   the same, but the middle third goes past the interface's table, on rc_mlx5
 *   recover  the same, after a put that fails and ends the first endpoint
 *   asleep   COUNT puts that only UCX's own thread can receive, on ud_mlx5; then it kills itself
 *   time     prints the nanoseconds of a put on one endpoint, and of an idle progress call
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uct/api/uct.h>
#include <unistd.h>

#define OK(call) check((call) == UCS_OK, #call)
#define ADDRESS_BYTES 256
#define BATCH 128
#define BATCHES 400
#define IDLE_CALLS 4096

struct transport {
	ucs_async_context_t *async;
	uct_component_h component;
	uct_md_h md;
	uct_worker_h worker;
	uct_iface_h iface;
	uct_mem_h memory;
	uct_rkey_bundle_t key;
	uct_ep_h *endpoints;
	long endpoint_count;
};

static volatile uint64_t target;
static int failures;

static void check(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "ucx_puts: %s failed\n", what);
		exit(1);
	}
}

static void open_domain(struct transport *t)
{
	uct_component_h *components;
	uct_md_config_t *config;
	unsigned int count;

	OK(uct_query_components(&components, &count));
	for (unsigned int i = 0; i < count; i++) {
		uct_component_attr_t attr = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };

		OK(uct_component_query(components[i], &attr));
		if (strcmp(attr.name, "ib") == 0)
			t->component = components[i];
	}
	uct_release_component_list(components);
	check(t->component != NULL, "finding the ib component");
	OK(uct_md_config_read(t->component, NULL, NULL, &config));
	OK(uct_md_open(t->component, "mlx5_sim0", config, &t->md));
	uct_config_release(config);
}

static ucs_status_t on_failure(void *arg, uct_ep_h endpoint, ucs_status_t status)
{
	(void)arg, (void)endpoint, (void)status;
	failures++;
	return UCS_OK;
}

static void open_interface(struct transport *t, const char *name)
{
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
			      UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
		.err_handler = on_failure,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = { name, "mlx5_sim0:1" },
	};
	uct_iface_config_t *config;
	char packed[ADDRESS_BYTES];

	OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &t->async));
	OK(uct_worker_create(t->async, UCS_THREAD_MODE_SINGLE, &t->worker));
	OK(uct_md_iface_config_read(t->md, name, NULL, NULL, &config));
	OK(uct_iface_open(t->md, t->worker, &params, config, &t->iface));
	uct_config_release(config);
	uct_iface_progress_enable(t->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
	OK(uct_md_mem_reg(t->md, (void *)&target, sizeof(target), UCT_MD_MEM_ACCESS_RMA,
			  &t->memory));
	OK(uct_md_mkey_pack(t->md, t->memory, packed));
	OK(uct_rkey_unpack(t->component, packed, &t->key));
}

static uct_ep_h connect_to_self(const struct transport *t, int to_interface)
{
	char device[ADDRESS_BYTES], address[ADDRESS_BYTES];
	uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE,
				   .iface = t->iface,
				   .dev_addr = (void *)device,
				   .iface_addr = (void *)address };
	uct_ep_h endpoint;

	OK(uct_iface_get_device_address(t->iface, (void *)device));
	if (to_interface) {
		params.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
		OK(uct_iface_get_address(t->iface, (void *)address));
	}
	OK(uct_ep_create(&params, &endpoint));
	if (!to_interface) {
		OK(uct_ep_get_address(endpoint, (void *)address));
		OK(uct_ep_connect_to_ep(endpoint, (void *)device, (void *)address));
	}
	return endpoint;
}

static ucs_status_t try_put(const struct transport *t, uct_ep_h endpoint, uint64_t value)
{
	return uct_ep_put_short(endpoint, &value, sizeof(value), (uintptr_t)&target, t->key.rkey);
}

static void put(const struct transport *t, uint64_t value)
{
	ucs_status_t status;

	while ((status = try_put(t, t->endpoints[value % t->endpoint_count], value)) ==
	       UCS_ERR_NO_RESOURCE)
		uct_worker_progress(t->worker);
	OK(status);
}

static void flush(const struct transport *t)
{
	while (uct_iface_flush(t->iface, 0, NULL) != UCS_OK)
		uct_worker_progress(t->worker);
}

/* The transport is a module that UCX loads privately, so it is found through one of its slots. */
static void *function_of(const struct transport *t, const char *name, const char *other_name)
{
	Dl_info module;

	check(dladdr((void *)t->iface->ops.ep_fence, &module), "dladdr");

	void *handle = dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	void *function = dlsym(handle, name);

	return function ? function : dlsym(handle, other_name);
}

static void put_unseen(const struct transport *t, uint64_t first, uint64_t end)
{
	uct_ep_put_short_func_t put_short =
		function_of(t, "uct_rc_mlx5_ep_put_short", "uct_rc_mlx5_base_ep_put_short");
	uct_iface_progress_func_t progress = function_of(t, "uct_rc_iface_do_progress", "");

	check(put_short && progress, "finding the transport's functions");
	for (uint64_t value = first; value < end; value++)
		while (put_short(t->endpoints[0], &value, sizeof(value), (uintptr_t)&target,
				 t->key.rkey) != UCS_OK)
			progress(t->iface);
}

static void put_asleep(const struct transport *t, uint64_t count)
{
	put(t, 0);
	flush(t);
	for (uint64_t value = 1; value <= count; value++)
		put(t, value);
	while (target != count)
		usleep(1000);
	/* UCX's thread holds the interface until its timer's callback has returned. */
	uct_iface_progress_disable(t->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
	puts("ok");
	fflush(stdout);
	raise(SIGKILL);
}

static void fail_and_reconnect(struct transport *t)
{
	const uint64_t value = 0;

	OK(uct_ep_put_short(t->endpoints[0], &value, sizeof(value), 8, t->key.rkey));
	while (!failures)
		uct_worker_progress(t->worker);
	uct_ep_destroy(t->endpoints[0]);
	t->endpoints[0] = connect_to_self(t, 1);
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Medians over batches. The wait for the device lies between the posts and their polls. */
static void time_calls(const struct transport *t)
{
	static double put_ns[BATCHES], idle_ns[BATCHES];

	for (uint64_t batch = 0; batch < BATCHES; batch++) {
		double start = now_ns();

		for (uint64_t i = 1; i <= BATCH; i++)
			OK(try_put(t, t->endpoints[0], batch * BATCH + i));
		put_ns[batch] = now_ns() - start;
		while (target != (batch + 1) * BATCH)
			usleep(200);
		usleep(200);
		start = now_ns();
		while (uct_worker_progress(t->worker))
			continue;
		put_ns[batch] = (put_ns[batch] + now_ns() - start) / BATCH;
		start = now_ns();
		for (int i = 0; i < IDLE_CALLS; i++)
			uct_worker_progress(t->worker);
		idle_ns[batch] = (now_ns() - start) / IDLE_CALLS;
	}
	qsort(put_ns, BATCHES, sizeof(double), by_value);
	qsort(idle_ns, BATCHES, sizeof(double), by_value);
	printf("%.2f %.2f\n", put_ns[BATCHES / 2], idle_ns[BATCHES / 2]);
}

static void close_all(struct transport *t)
{
	for (long i = 0; i < t->endpoint_count; i++)
		uct_ep_destroy(t->endpoints[i]);
	free(t->endpoints);
	uct_rkey_release(t->component, &t->key);
	uct_md_mem_dereg(t->md, t->memory);
	uct_iface_close(t->iface);
	uct_worker_destroy(t->worker);
	ucs_async_context_destroy(t->async);
	uct_md_close(t->md);
}

int main(int argc, char **argv)
{
	struct transport t = { 0 };

	check(argc == 5, "reading the arguments");

	const uint64_t count = strtoull(argv[4], NULL, 0);

	t.endpoint_count = strtol(argv[3], NULL, 0);
	t.endpoints = calloc((size_t)t.endpoint_count, sizeof(uct_ep_h));
	check(t.endpoints != NULL, "calloc");
	open_domain(&t);
	open_interface(&t, argv[2]);
	for (long i = 0; i < t.endpoint_count; i++)
		t.endpoints[i] = connect_to_self(&t, strcmp(argv[2], "rc_mlx5") != 0);
	if (strcmp(argv[1], "time") == 0)
		time_calls(&t);
	if (strcmp(argv[1], "recover") == 0)
		fail_and_reconnect(&t);
	if (strcmp(argv[1], "asleep") == 0)
		put_asleep(&t, count);
	for (uint64_t value = 1; value < count; value++) {
		if (value == count / 3 && strcmp(argv[1], "bypass") == 0) {
			put_unseen(&t, value, 2 * value);
			value *= 2;
		}
		put(&t, value);
	}
	flush(&t);
	put(&t, count);
	flush(&t);
	puts(target == count ? "ok" : "wrong data");
	close_all(&t);
	return 0;
}
