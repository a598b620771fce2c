/* What the software device refuses, as a driver and a NIC without the feature would. */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>

#include "tests/programs/lib/fixture.h"

static void qp_states(struct fx_device *device)
{
	int ready = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct fx_end end = fx_end(device, NULL);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = 0x1234,
				    .max_dest_rd_atomic = 17,
				    .ah_attr = device->address };
	struct ibv_qp_init_attr created;

	CHECK_EQ(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_RTR;
	CHECK_EQ(ibv_modify_qp(end.qp, &attr, ready), EINVAL);
	attr.max_dest_rd_atomic = 16;
	CHECK_EQ(ibv_modify_qp(end.qp, &attr, ready & ~IBV_QP_RQ_PSN), EINVAL);
	CHECK_EQ(ibv_modify_qp(end.qp, &attr, ready | IBV_QP_SQ_PSN), EINVAL);
	CHECK_EQ(fx_state(end.qp), IBV_QPS_INIT);
	CHECK_EQ(ibv_modify_qp(end.qp, &attr, ready), 0);
	attr = (struct ibv_qp_attr){ 0 };
	CHECK_EQ(ibv_query_qp(end.qp, &attr, ready, &created), 0);
	CHECK_EQ(attr.qp_state, IBV_QPS_RTR);
	CHECK_EQ(attr.path_mtu, IBV_MTU_1024);
	CHECK_EQ(attr.dest_qp_num, 0x1234);
	CHECK_EQ(ibv_destroy_cq(end.cq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(device->pd), EBUSY);
	fx_end_free(&end);
}

static void refused_region(struct ibv_pd *pd, void *start, size_t bytes, unsigned int access,
			   int error)
{
	CHECK(!ibv_reg_mr(pd, start, bytes, access));
	CHECK_EQ(errno, error);
}

static void registration(struct fx_device *device)
{
	size_t bytes = 1 << 16;
	char *pages =
		mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *renamed;
	struct fx_end a, b;

	CHECK(pages != MAP_FAILED && !mprotect(pages + bytes, bytes, PROT_NONE));
	refused_region(device->pd, pages, bytes + 1, 0, EFAULT);
	refused_region(device->pd, pages, bytes, IBV_ACCESS_REMOTE_WRITE, EINVAL);
	refused_region(device->pd, pages, bytes, IBV_ACCESS_ON_DEMAND, EOPNOTSUPP);
	renamed = ibv_reg_mr_iova2(device->pd, pages, bytes, 0x70000,
				   FX_ALL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
	CHECK(renamed);
	fx_pair(device, NULL, &a, &b);
	a.buffer[0] = 42;
	a.peer.address = 0x70000 + bytes - 1;
	a.peer.rkey = renamed->rkey;
	fx_send(&a, IBV_WR_RDMA_WRITE, 1, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	CHECK_EQ(pages[bytes - 1], 42);
	fx_pair_free(&a, &b);
	CHECK_EQ(ibv_dereg_mr(renamed), 0);
	munmap(pages, 2 * bytes);
}

static void missing_features(struct fx_device *device)
{
	struct ibv_xrcd_init_attr xrcd = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1
	};
	struct ibv_cq *cq = ibv_create_cq(device->context, 4, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex qp = { .send_cq = cq,
					  .recv_cq = cq,
					  .cap = { 4, 0, 1, 0, 0 },
					  .qp_type = IBV_QPT_RAW_PACKET,
					  .comp_mask = IBV_QP_INIT_ATTR_PD,
					  .pd = device->pd };

	CHECK(!ibv_open_xrcd(device->context, &xrcd) && errno == EOPNOTSUPP);
	CHECK(!ibv_alloc_mw(device->pd, IBV_MW_TYPE_1) && errno == EOPNOTSUPP);
	CHECK(!ibv_create_qp_ex(device->context, &qp) && errno == EOPNOTSUPP);
	CHECK_EQ(ibv_destroy_cq(cq), 0);
}

static void queried_receive_depth(struct fx_device *device)
{
	struct fx_end end = fx_end(device, &(struct fx_options){ .depth = 100, .sges = 3 });
	struct ibv_recv_wr empty = { 0 }, *bad;
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attr;
	uint32_t posted = 0;

	CHECK_EQ(ibv_query_qp(end.qp, &attr, IBV_QP_CAP, &created), 0);
	while (!ibv_post_recv(end.qp, &empty, &bad))
		posted++;
	CHECK_EQ(attr.cap.max_recv_wr, posted);
	CHECK_EQ(attr.cap.max_recv_sge, 4);
	fx_end_free(&end);
}

static void two_contexts(struct fx_device *device)
{
	struct fx_device second = fx_open();
	struct fx_end a = fx_end(device, NULL);
	struct fx_end b = fx_end(&second, NULL);

	fx_connect(device, &a, fx_describe(&b));
	fx_connect(&second, &b, fx_describe(&a));
	b.buffer[0] = 7;
	fx_send(&a, IBV_WR_RDMA_READ, 1, 0);
	fx_expect(a.cq, IBV_WC_SUCCESS);
	CHECK_EQ(a.buffer[0], 7);
	fx_end_free(&b);
	fx_close(&second);
	fx_end_free(&a);
}

static void gid_table(struct fx_device *device)
{
	struct ibv_gid_entry entries[8];
	ssize_t count = ibv_query_gid_table(device->context, entries, 8, 0);
	bool roce = device->address.is_global;

	CHECK_EQ(count, roce ? 4 : 1);
	CHECK_EQ(entries[0].gid_type, roce ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_IB);
	CHECK_EQ(entries[0].gid.raw[0], 0xfe);
	CHECK_EQ(ibv_query_gid_ex(device->context, 1, (uint32_t)count, entries, 0), ENODATA);
	if (!roce)
		return;
	CHECK_EQ(entries[3].gid_type, IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(be64toh(entries[3].gid.global.interface_id), 0xffffc0000201);
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(qp_states),
		FX_CASE(registration),
		FX_CASE(missing_features),
		FX_CASE(queried_receive_depth),
		FX_CASE(two_contexts),
		FX_CASE(gid_table),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
