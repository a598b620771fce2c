/* Binds verbs as NCCL does, posts 10 receives and has them flushed; twice, with dlclose between. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define RECEIVES 10
#define CALL(name) ((__typeof__(name) *)need(dlvsym(library, #name, "IBVERBS_1.1"), #name))

static void *need(void *pointer, const char *what)
{
	if (!pointer) {
		fprintf(stderr, "no %s\n", what);
		exit(1);
	}
	return pointer;
}

static int flush_receives(void *library, struct ibv_context *context)
{
	struct ibv_pd *pd = need(CALL(ibv_alloc_pd)(context), "PD");
	struct ibv_cq *cq = need(CALL(ibv_create_cq)(context, 16, NULL, NULL, 0), "CQ");
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 16, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = need(CALL(ibv_create_qp)(pd, &init), "QP");
	struct ibv_recv_wr *bad;
	struct ibv_wc wc;
	int failed = CALL(ibv_modify_qp)(
		qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
		IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	for (uint64_t i = 0; i < RECEIVES; i++)
		failed |= ibv_post_recv(qp, &(struct ibv_recv_wr){ .wr_id = i }, &bad);
	failed |= CALL(ibv_modify_qp)(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				      IBV_QP_STATE);
	for (int left = RECEIVES; left && !failed;)
		left -= ibv_poll_cq(cq, 1, &wc) > 0;
	return failed || CALL(ibv_destroy_qp)(qp) || CALL(ibv_destroy_cq)(cq) ||
	       CALL(ibv_dealloc_pd)(pd);
}

int main(void)
{
	if (dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD)) {
		fputs("libibverbs must not be linked in\n", stderr);
		return 1;
	}
	for (int round = 0; round < 2; round++) {
		void *library = need(dlopen("libibverbs.so.1", RTLD_NOW), "libibverbs");
		struct ibv_device **list = need(CALL(ibv_get_device_list)(NULL), "device list");
		struct ibv_context *context =
			need(CALL(ibv_open_device)(need(list[0], "device")), "context");

		if (flush_receives(library, context) || CALL(ibv_close_device)(context))
			return 1;
		CALL(ibv_free_device_list)(list);
		dlclose(library);
	}
	return 0;
}
