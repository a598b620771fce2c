/* Indirect keys that UMR requests fill and invalidate. */
#include <string.h>

#include "tests/programs/lib/direct.h"

enum {
	OPERATIONS = MLX5DV_QP_EX_WITH_MR_LIST | MLX5DV_QP_EX_WITH_MR_INTERLEAVED
};

/* `owner` has the key, and `peer` is aimed at it. */
static struct fx_end owner, peer;
static struct mlx5dv_mkey *key;

static struct mlx5dv_mkey *new_key(const struct fx_device *device)
{
	struct mlx5dv_mkey_init_attr attr = { device->pd,
					      MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT |
						      MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE,
					      8 };
	struct mlx5dv_mkey *made = mlx5dv_create_mkey(&attr);

	CHECK(made);
	return made;
}

static void set_up(const struct fx_device *device)
{
	fx_direct_pair(device, OPERATIONS, &owner, &peer);
	key = new_key(device);
	peer.peer.rkey = key->rkey;
	peer.peer.address = 0;
	for (size_t i = 0; i < peer.mr->length; i++)
		peer.buffer[i] = (uint8_t)(i % 251 + 1);
}

static void tear_down(void)
{
	CHECK_EQ(mlx5dv_destroy_mkey(key), 0);
	fx_pair_free(&owner, &peer);
}

static void fill(struct mlx5dv_mkey *mkey, unsigned int access, uint16_t count,
		 struct ibv_sge *list)
{
	struct ibv_qp_ex *batch = fx_begin(owner.qp, IBV_SEND_INLINE);

	mlx5dv_wr_mr_list(mlx5dv_qp_ex_from_ibv_qp_ex(batch), mkey, access, count, list);
	CHECK_EQ(ibv_wr_complete(batch), 0);
	fx_expect(owner.cq, IBV_WC_SUCCESS);
}

static void fill_with_three(unsigned int access)
{
	struct ibv_sge list[] = { fx_sge(&owner, 5000, 10), fx_sge(&owner, 100, 1000),
				  fx_sge(&owner, 3000, 7) };

	fill(key, access, 3, list);
}

static void access_ends(enum ibv_wr_opcode opcode, uint32_t length, enum ibv_wc_status status)
{
	fx_send(&peer, opcode, length, 0);
	fx_expect(peer.cq, status);
}

static void list_of_ranges(struct fx_device *device)
{
	struct ibv_send_wr send;
	struct ibv_sge sge;

	set_up(device);
	fill_with_three(FX_ALL_ACCESS);
	peer.peer.address = 4;
	access_ends(IBV_WR_RDMA_WRITE, 1012, IBV_WC_SUCCESS);
	CHECK(!memcmp(owner.buffer + 5004, peer.buffer, 6));
	CHECK(!memcmp(owner.buffer + 100, peer.buffer + 6, 1000));
	CHECK(!memcmp(owner.buffer + 3000, peer.buffer + 1006, 6));
	CHECK(!owner.buffer[5003] && !owner.buffer[5010] && !owner.buffer[3006]);

	/* As a local key. */
	sge = (struct ibv_sge){ 4, 1012, key->lkey };
	send = fx_wr(&owner, IBV_WR_RDMA_WRITE, &sge);
	send.wr.rdma.remote_addr += 2000;
	fx_post(&owner, &send);
	fx_expect(owner.cq, IBV_WC_SUCCESS);
	CHECK(!memcmp(peer.buffer + 2000, peer.buffer, 1012));
	access_ends(IBV_WR_RDMA_READ, 1014, IBV_WC_REM_ACCESS_ERR);
	tear_down();
}

static void interleaved_ranges(struct fx_device *device)
{
	struct ibv_qp_ex *batch;

	set_up(device);
	batch = fx_begin(owner.qp, IBV_SEND_INLINE);
	mlx5dv_wr_mr_interleaved(
		mlx5dv_qp_ex_from_ibv_qp_ex(batch), key, FX_ALL_ACCESS, 500, 2,
		(struct mlx5dv_mr_interleaved[]){
			{ (uintptr_t)owner.buffer, 5, 11, owner.mr->lkey },
			{ (uintptr_t)owner.buffer + 20000, 3, 0, owner.mr->lkey } });
	CHECK_EQ(ibv_wr_complete(batch), 0);
	fx_expect(owner.cq, IBV_WC_SUCCESS);
	access_ends(IBV_WR_RDMA_WRITE, 500 * 8, IBV_WC_SUCCESS);
	for (size_t i = 0; i < 500; i++) {
		CHECK(!memcmp(owner.buffer + 16 * i, peer.buffer + 8 * i, 5));
		CHECK(!owner.buffer[16 * i + 5]);
		CHECK(!memcmp(owner.buffer + 20000 + 3 * i, peer.buffer + 8 * i + 5, 3));
	}
	tear_down();
}

static void key_of_a_key(struct fx_device *device)
{
	struct mlx5dv_mkey *outer = new_key(device);

	set_up(device);
	fill_with_three(IBV_ACCESS_LOCAL_WRITE);
	fill(outer, FX_ALL_ACCESS, 1, &(struct ibv_sge){ 8, 4, key->lkey });
	peer.peer.rkey = outer->rkey;
	access_ends(IBV_WR_RDMA_WRITE, 4, IBV_WC_SUCCESS);
	CHECK(!memcmp(owner.buffer + 5008, "\1\2", 3) && !memcmp(owner.buffer + 100, "\3\4", 3));
	CHECK_EQ(mlx5dv_destroy_mkey(outer), 0);
	tear_down();
}

static void never_filled(void)
{
}

static void only_readable(void)
{
	fill_with_three(IBV_ACCESS_REMOTE_READ);
}

static void region_deregistered(void)
{
	fill_with_three(FX_ALL_ACCESS);
	CHECK_EQ(ibv_dereg_mr(owner.mr), 0);
	owner.mr = NULL;
}

static void its_own_entry(void)
{
	fill(key, FX_ALL_ACCESS, 1, &(struct ibv_sge){ 0, 100, key->lkey });
}

static void invalidated_here(void)
{
	fill_with_three(FX_ALL_ACCESS);
	fx_post(&owner, &(struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV,
					       .send_flags = IBV_SEND_SIGNALED,
					       .invalidate_rkey = key->rkey });
	fx_expect(owner.cq, IBV_WC_SUCCESS);
}

static void invalidated_by_peer(void)
{
	struct ibv_sge sge = fx_sge(&peer, 1, 0);
	struct ibv_send_wr send = fx_wr(&peer, IBV_WR_SEND_WITH_INV, &sge);
	struct ibv_wc wc;

	fill_with_three(FX_ALL_ACCESS);
	fx_recv(&owner, 8, 0);
	send.invalidate_rkey = key->rkey;
	fx_post(&peer, &send);
	fx_expect(peer.cq, IBV_WC_SUCCESS);
	wc = fx_expect(owner.cq, IBV_WC_SUCCESS);
	CHECK(wc.wc_flags & IBV_WC_WITH_INV && wc.invalidated_rkey == key->rkey);
}

static void keys_that_allow_nothing(struct fx_device *device)
{
	static void (*const causes[])(void) = { never_filled,	     only_readable,
						region_deregistered, its_own_entry,
						invalidated_here,    invalidated_by_peer };

	for (size_t i = 0; i < sizeof(causes) / sizeof(causes[0]); i++) {
		set_up(device);
		causes[i]();
		access_ends(IBV_WR_RDMA_WRITE, 20, IBV_WC_REM_ACCESS_ERR);
		CHECK(!owner.buffer[5000]);
		tear_down();
	}
}

int main(int argc, char **argv)
{
	static const struct fx_case cases[] = {
		FX_CASE(list_of_ranges),
		FX_CASE(interleaved_ranges),
		FX_CASE(key_of_a_key),
		FX_CASE(keys_that_allow_nothing),
		{ 0 },
	};

	return fx_main(cases, argc, argv);
}
