/*
 * Two UCX workers in one process. One writes, reads and changes the other's memory with every
 * atomic operation, wakes it from sleep, and drops the connection. Prints "ok" if all was right.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) CHECK((call) == UCS_OK)

enum {
	BYTES = 300000,
	PATIENCE_MS = 60000
};

static ucp_worker_h origin, target;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static _Alignas(8) uint8_t memory[BYTES];

static void fail(int line, const char *what)
{
	fprintf(stderr, "line %d: failed: %s\n", line, what);
	exit(1);
}

static void finish(ucs_status_ptr_t request)
{
	CHECK(!UCS_PTR_IS_ERR(request));
	if (!request)
		return;
	while (ucp_request_check_status(request) == UCS_INPROGRESS) {
		ucp_worker_progress(origin);
		ucp_worker_progress(target);
	}
	OK(ucp_request_check_status(request));
	ucp_request_free(request);
}

static void put_and_get(void)
{
	static uint8_t out[BYTES], back[BYTES];
	const ucp_request_param_t plain = { 0 };

	for (size_t bytes = 1; bytes <= BYTES; bytes = bytes * 3 + 1) {
		for (size_t at = 0; at < bytes; at++)
			out[at] = (uint8_t)(at * 7 + at / 251 + bytes);
		finish(ucp_put_nbx(ep, out, bytes, (uintptr_t)memory, rkey, &plain));
		finish(ucp_ep_flush_nbx(ep, &plain));
		CHECK(!memcmp(memory, out, bytes));
		finish(ucp_get_nbx(ep, back, bytes, (uintptr_t)memory, rkey, &plain));
		CHECK(!memcmp(back, out, bytes));
	}
}

/* Little-endian. For a compare-and-swap, `operand` is compared and `swap` is stored. */
static void atomic(size_t bytes, ucp_atomic_op_t operation, uint64_t before, uint64_t operand,
		   uint64_t swap, uint64_t after)
{
	uint64_t reply = swap;
	const ucp_request_param_t fetch = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(bytes),
		.reply_buffer = &reply,
	};

	memset(memory, 0xee, 24);
	memcpy(memory + 8, &before, bytes);
	finish(ucp_atomic_op_nbx(ep, operation, &operand, 1, (uintptr_t)memory + 8, rkey, &fetch));
	CHECK(!memcmp(&reply, &before, bytes));
	CHECK(!memcmp(memory + 8, &after, bytes));
	CHECK(memory[7] == 0xee && memory[8 + bytes] == 0xee);
}

static void atomics(size_t bytes)
{
	const uint64_t a = 0x8123456789abcdef, b = 0xf00dface87654321, c = 0x0102030405060708;

	atomic(bytes, UCP_ATOMIC_OP_ADD, a, b, 0, a + b);
	atomic(bytes, UCP_ATOMIC_OP_AND, a, b, 0, a & b);
	atomic(bytes, UCP_ATOMIC_OP_OR, a, b, 0, a | b);
	atomic(bytes, UCP_ATOMIC_OP_XOR, a, b, 0, a ^ b);
	atomic(bytes, UCP_ATOMIC_OP_SWAP, a, b, 0, b);
	atomic(bytes, UCP_ATOMIC_OP_CSWAP, a, a, c, c);
	atomic(bytes, UCP_ATOMIC_OP_CSWAP, a, b, c, a);
}

static void wake_up(uint64_t message)
{
	const ucp_request_param_t plain = { 0 };
	struct pollfd wait = { .events = POLLIN };
	uint64_t received = 0;
	ucs_status_ptr_t receive =
		ucp_tag_recv_nbx(target, &received, sizeof(received), 1, UINT64_MAX, &plain);
	ucs_status_ptr_t send;

	OK(ucp_worker_get_efd(target, &wait.fd));
	while (ucp_worker_progress(target) || ucp_worker_arm(target) != UCS_OK)
		ucp_worker_progress(origin);
	send = ucp_tag_send_nbx(ep, &message, sizeof(message), 1, &plain);
	for (int waited_ms = 0; !poll(&wait, 1, 1); waited_ms++) {
		CHECK(waited_ms < PATIENCE_MS);
		ucp_worker_progress(origin);
	}
	finish(send);
	finish(receive);
	CHECK(received == message);
}

static void connect_workers(ucp_context_h context, ucp_mem_h region, ucp_err_handling_mode_t mode)
{
	ucp_ep_params_t peer = {
		.field_mask =
			UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
		.err_mode = mode,
	};
	ucp_address_t *address;
	void *packed;
	size_t bytes;

	OK(ucp_worker_get_address(target, &address, &bytes));
	peer.address = address;
	OK(ucp_ep_create(origin, &peer, &ep));
	ucp_worker_release_address(target, address);
	OK(ucp_rkey_pack(context, region, &packed, &bytes));
	OK(ucp_ep_rkey_unpack(ep, packed, &rkey));
	ucp_rkey_buffer_release(packed);
}

int main(void)
{
	const ucp_params_t wanted = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
			    UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
	};
	const ucp_mem_map_params_t range = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = memory,
		.length = BYTES,
	};
	const ucp_request_param_t by_force = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
					       .flags = UCP_EP_CLOSE_FLAG_FORCE };
	const ucp_worker_params_t defaults = { 0 };
	ucp_context_h context;
	ucp_mem_h region;

	OK(ucp_init(&wanted, NULL, &context));
	OK(ucp_mem_map(context, &range, &region));
	OK(ucp_worker_create(context, &defaults, &origin));
	OK(ucp_worker_create(context, &defaults, &target));
	connect_workers(context, region, UCP_ERR_HANDLING_MODE_NONE);
	put_and_get();
	atomics(sizeof(uint32_t));
	atomics(sizeof(uint64_t));
	for (uint64_t message = 1; message <= 10; message++)
		wake_up(message);
	ucp_rkey_destroy(rkey);
	/* Only an endpoint that handles errors can be closed by force, and it has no atomics. */
	connect_workers(context, region, UCP_ERR_HANDLING_MODE_PEER);
	put_and_get();
	ucp_rkey_destroy(rkey);
	finish(ucp_ep_close_nbx(ep, &by_force));
	ucp_worker_destroy(origin);
	ucp_worker_destroy(target);
	OK(ucp_mem_unmap(context, region));
	ucp_cleanup(context);
	puts("ok");
	return 0;
}
