/*
 * ucx_workers CASE THREADS COUNT: each thread puts COUNT times 512 bytes into this process, through
 * UCP. It prints "ok" if all arrived. The cases:
 *   own      each thread has a worker of its own
 *   shared   they all use one
 *   overrun  as own, but first an atomic ends 104 bytes past the target, which is fatal
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define OK(call) check((call) == UCS_OK, #call)
#define THREADS_MAX 8
#define PUT_BYTES 512
#define OVERRUN_BYTES 104

struct path {
	ucp_worker_h worker;
	ucp_ep_h endpoint;
	ucp_rkey_h key;
};

static _Alignas(4096) uint8_t target[THREADS_MAX][PUT_BYTES];
static ucp_context_h context;
static struct path shared;
static void *packed_key;
static bool overruns;
static long count;

static void check(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "ucx_workers: %s failed\n", what);
		exit(1);
	}
}

static void await(const struct path *path, ucs_status_ptr_t request)
{
	check(!UCS_PTR_IS_ERR(request), "a request");
	while (request && ucp_request_check_status(request) == UCS_INPROGRESS)
		ucp_worker_progress(path->worker);
	if (request)
		ucp_request_free(request);
}

static struct path open_path(ucs_thread_mode_t mode)
{
	const ucp_worker_params_t params = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
					     .thread_mode = mode };
	ucp_address_t *address;
	struct path path;
	size_t bytes;

	OK(ucp_worker_create(context, &params, &path.worker));
	OK(ucp_worker_get_address(path.worker, &address, &bytes));

	const ucp_ep_params_t to_self = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					  .address = address };

	OK(ucp_ep_create(path.worker, &to_self, &path.endpoint));
	ucp_worker_release_address(path.worker, address);
	OK(ucp_ep_rkey_unpack(path.endpoint, packed_key, &path.key));
	return path;
}

static void close_path(const struct path *path)
{
	ucp_rkey_destroy(path->key);
	await(path, ucp_ep_close_nbx(path->endpoint, &(ucp_request_param_t){ 0 }));
	ucp_worker_destroy(path->worker);
}

static void overrun(const struct path *path)
{
	uint64_t one = 1, before;
	const ucp_request_param_t fetch = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(sizeof(one)),
		.reply_buffer = &before,
	};
	const uintptr_t end = (uintptr_t)target + sizeof(target) + OVERRUN_BYTES;

	await(path, ucp_atomic_op_nbx(path->endpoint, UCP_ATOMIC_OP_ADD, &one, 1, end - sizeof(one),
				      path->key, &fetch));
}

static void *put_all(void *mine)
{
	const struct path path = shared.worker ? shared : open_path(UCS_THREAD_MODE_SINGLE);
	const ucp_request_param_t plain = { 0 };
	uint8_t bytes[PUT_BYTES];

	if (overruns)
		overrun(&path);
	for (long i = 1; i <= count; i++) {
		memset(bytes, (uint8_t)i, sizeof(bytes));
		await(&path, ucp_put_nbx(path.endpoint, bytes, sizeof(bytes), (uintptr_t)mine,
					 path.key, &plain));
	}
	await(&path, ucp_ep_flush_nbx(path.endpoint, &plain));
	check(memcmp(mine, bytes, sizeof(bytes)) == 0, "comparing the data");
	if (!shared.worker)
		close_path(&path);
	return NULL;
}

int main(int argc, char **argv)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_AMO64,
		.mt_workers_shared = 1,
	};
	const ucp_mem_map_params_t range = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = target,
		.length = sizeof(target),
	};
	const long thread_count = argc == 4 ? strtol(argv[2], NULL, 0) : 0;
	pthread_t threads[THREADS_MAX];
	ucp_mem_h memory;
	size_t bytes;

	check(thread_count > 0 && thread_count <= THREADS_MAX, "reading the arguments");
	count = strtol(argv[3], NULL, 0);
	overruns = strcmp(argv[1], "overrun") == 0;
	OK(ucp_init(&params, NULL, &context));
	OK(ucp_mem_map(context, &range, &memory));
	OK(ucp_rkey_pack(context, memory, &packed_key, &bytes));
	shared = strcmp(argv[1], "shared") ? (struct path){ 0 } : open_path(UCS_THREAD_MODE_MULTI);
	for (long i = 0; i < thread_count; i++)
		check(!pthread_create(&threads[i], NULL, put_all, target[i]), "pthread_create");
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	if (shared.worker)
		close_path(&shared);
	ucp_rkey_buffer_release(packed_key);
	ucp_mem_unmap(context, memory);
	ucp_cleanup(context);
	puts("ok");
	return fflush(stdout);
}
