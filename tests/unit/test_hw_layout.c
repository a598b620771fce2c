/* The field table, the opcodes and the statuses against rdma-core's own headers. */
#include <infiniband/mlx5dv.h>

#include "hw/cqe.h"
#include "hw/wqe.h"
#include "tests/unit/lib/unit.h"

static const struct mt_field *find(const struct mt_field *field, const char *name)
{
	while (field->name && strcmp(field->name, name) != 0)
		field++;
	if (!field->name)
		fail_msg("there is no field %s", name);
	return field;
}

/* The field is the member, less its first skip bytes. */
#define CHECK(fields, name, type, member, base, skip) \
	do { \
		const struct mt_field *field = find(fields, name); \
\
		assert_int_equal(field->at + (base), offsetof(struct type, member) + (skip)); \
		assert_int_equal(field->bytes, sizeof(((struct type *)0)->member) - (skip)); \
	} while (0)
#define CQE(member) CHECK(mt_cqe_fields, #member, mlx5_cqe64, member, 0, 0)
#define WQE(type, member) CHECK(mt_wqe_fields, #member, type, member, 0, 0)

static void cqe_offsets(void **state)
{
	(void)state;
	assert_int_equal(sizeof(struct mlx5_cqe64), MT_CQE_BYTES);
	CQE(wqe_id);
	CQE(ml_path);
	CQE(slid);
	CQE(flags_rqpn);
	CQE(hds_ip_ext);
	CQE(l4_hdr_type_etc);
	CQE(vlan_info);
	CHECK(mt_cqe_fields, "srqn_uidx", mlx5_cqe64, srqn_uidx, 0, 1);
	CQE(imm_inval_pkey);
	CHECK(mt_cqe_fields, "imm", mlx5_cqe64, imm_inval_pkey, 0, 0);
	CHECK(mt_cqe_fields, "tm_success", mlx5_cqe64, tm_cqe.success, 0, 0);
	CHECK(mt_cqe_fields, "tm_hw_phase_cnt", mlx5_cqe64, tm_cqe.hw_phase_cnt, 0, 0);
	CHECK(mt_cqe_fields, "tm_opcode", mlx5_cqe64, tmh.opcode, 0, 0);
	CHECK(mt_cqe_fields, "tm_app_ctx", mlx5_cqe64, tmh.app_ctx, 0, 0);
	CHECK(mt_cqe_fields, "tm_tag", mlx5_cqe64, tmh.tag, 0, 0);
	CQE(app);
	CQE(app_op);
	CQE(app_info);
	CQE(byte_cnt);
	CQE(timestamp);
	CQE(sop_drop_qpn);
	CHECK(mt_cqe_fields, "qpn", mlx5_cqe64, sop_drop_qpn, 0, 1);
	CQE(wqe_counter);
	CQE(signature);
	CQE(op_own);
	CHECK(mt_cqe_fields, "vendor_syndrome", mlx5_err_cqe, vendor_err_synd, 0, 0);
	CHECK(mt_cqe_fields, "syndrome", mlx5_err_cqe, syndrome, 0, 0);
	CHECK(mt_cqe_fields, "sop_drop_qpn", mlx5_err_cqe, s_wqe_opcode_qpn, 0, 0);
	CHECK(mt_cqe_fields, "wqe_counter", mlx5_err_cqe, wqe_counter, 0, 0);
}

static void wqe_offsets(void **state)
{
	(void)state;
	WQE(mlx5_wqe_ctrl_seg, signature);
	WQE(mlx5_wqe_ctrl_seg, dci_stream_channel_id);
	WQE(mlx5_wqe_ctrl_seg, fm_ce_se);
	WQE(mlx5_wqe_ctrl_seg, imm);
	CHECK(mt_wqe_fields, "remote_addr", mlx5_wqe_raddr_seg, raddr, 0, 0);
	WQE(mlx5_wqe_raddr_seg, rkey);
	WQE(mlx5_wqe_atomic_seg, swap_add);
	WQE(mlx5_wqe_atomic_seg, compare);
	WQE(mlx5_wqe_data_seg, byte_count);
	WQE(mlx5_wqe_data_seg, lkey);
	WQE(mlx5_wqe_data_seg, addr);
	CHECK(mt_wqe_fields, "inline_bytes", mlx5_wqe_inl_data_seg, byte_count, 0, 0);
	CHECK(mt_wqe_fields, "qkey", mlx5_wqe_av, key.qkey.qkey, 0, 0);
	CHECK(mt_wqe_fields, "dc_key", mlx5_wqe_av, key.dc_key, 0, 0);
	CHECK(mt_wqe_fields, "remote_qpn", mlx5_wqe_av, dqp_dct, 0, 1);
	WQE(mlx5_wqe_av, stat_rate_sl);
	WQE(mlx5_wqe_av, fl_mlid);
	WQE(mlx5_wqe_av, rlid);
	CHECK(mt_wqe_fields, "rmac", mlx5_wqe_av, rmac, 16, 0);
	CHECK(mt_wqe_fields, "tclass", mlx5_wqe_av, tclass, 16, 0);
	CHECK(mt_wqe_fields, "hop_limit", mlx5_wqe_av, hop_limit, 16, 0);
	CHECK(mt_wqe_fields, "grh_gid_fl", mlx5_wqe_av, grh_gid_fl, 16, 0);
	CHECK(mt_wqe_fields, "rgid", mlx5_wqe_av, rgid, 16, 0);
	WQE(mlx5_wqe_eth_seg, cs_flags);
	WQE(mlx5_wqe_eth_seg, mss);
	WQE(mlx5_wqe_eth_seg, inline_hdr_sz);
	CHECK(mt_wqe_fields, "umr_flags", mlx5_wqe_umr_ctrl_seg, flags, 0, 0);
	WQE(mlx5_wqe_umr_ctrl_seg, klm_octowords);
	WQE(mlx5_wqe_umr_ctrl_seg, mkey_mask);
	WQE(mlx5_wqe_srq_next_seg, next_wqe_index);
}

static uint64_t get(const struct mt_field *fields, const char *name, const void *segment)
{
	return mt_field_get(find(fields, name), segment);
}

static void bit_fields(void **state)
{
	struct mlx5_wqe_ctrl_seg ctrl = { 0 };
	struct mlx5_cqe64 cqe = { 0 };

	(void)state;
	mlx5dv_set_ctrl_seg(&ctrl, 0xbeef, MLX5_OPCODE_RDMA_READ, 0x5a, 0xabcdef,
			    MLX5_WQE_CTRL_CQ_UPDATE | MLX5_WQE_CTRL_SOLICITED | MLX5_WQE_CTRL_FENCE,
			    37, 0, 0);
	assert_int_equal(get(mt_wqe_fields, "wqe_index", &ctrl), 0xbeef);
	assert_int_equal(get(mt_wqe_fields, "opcode", &ctrl), MLX5_OPCODE_RDMA_READ);
	assert_int_equal(get(mt_wqe_fields, "opmod", &ctrl), 0x5a);
	assert_int_equal(get(mt_wqe_fields, "qpn", &ctrl), 0xabcdef);
	assert_int_equal(get(mt_wqe_fields, "ds", &ctrl), 37);
	assert_int_equal(get(mt_wqe_fields, "completion_mode", &ctrl), 2);
	assert_int_equal(get(mt_wqe_fields, "solicited", &ctrl), 1);
	assert_int_equal(get(mt_wqe_fields, "fence_mode", &ctrl), 4);
	for (unsigned int op_own = 0; op_own <= UINT8_MAX; op_own++) {
		cqe.op_own = (uint8_t)op_own;
		assert_int_equal(get(mt_cqe_fields, "opcode", &cqe), mlx5dv_get_cqe_opcode(&cqe));
		assert_int_equal(get(mt_cqe_fields, "format", &cqe), mlx5dv_get_cqe_format(&cqe));
		assert_int_equal(get(mt_cqe_fields, "solicited", &cqe), mlx5dv_get_cqe_se(&cqe));
		assert_int_equal(get(mt_cqe_fields, "owner", &cqe), mlx5dv_get_cqe_owner(&cqe));
	}
}

static void setting_a_field_changes_only_it(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (const struct mt_field *field = mt_cqe_fields; field->name; field++) {
		uint8_t before[MT_CQE_BYTES], after[MT_CQE_BYTES];

		unit_fill(&seed, before, sizeof(before));
		memcpy(after, before, sizeof(after));
		mt_field_set(field, after, 1);
		assert_int_equal(mt_field_get(field, after), 1);
		mt_field_set(field, after, mt_field_get(field, before));
		assert_memory_equal(after, before, sizeof(after));
	}
}

#define OP(name) assert_string_equal(mt_op_name((enum mt_op)MLX5_OPCODE_##name), #name)
#define CQE_OPCODE(name) \
	assert_string_equal(mt_cqe_opcode_name((enum mt_cqe_opcode)MLX5_CQE_##name), #name)

static void opcode_names(void **state)
{
	(void)state;
	OP(NOP);
	OP(SEND_INVAL);
	OP(RDMA_WRITE);
	OP(RDMA_WRITE_IMM);
	OP(SEND);
	OP(SEND_IMM);
	OP(TSO);
	OP(RDMA_READ);
	OP(ATOMIC_CS);
	OP(ATOMIC_FA);
	OP(ATOMIC_MASKED_CS);
	OP(ATOMIC_MASKED_FA);
	OP(FMR);
	OP(LOCAL_INVAL);
	OP(CONFIG_CMD);
	OP(SET_PSV);
	OP(UMR);
	OP(TAG_MATCHING);
	OP(MMO);
	assert_string_equal(mt_op_name(0x29), "0x29");
	CQE_OPCODE(REQ);
	CQE_OPCODE(RESP_WR_IMM);
	CQE_OPCODE(RESP_SEND);
	CQE_OPCODE(RESP_SEND_IMM);
	CQE_OPCODE(RESP_SEND_INV);
	CQE_OPCODE(RESIZE_CQ);
	CQE_OPCODE(NO_PACKET);
	CQE_OPCODE(SIG_ERR);
	CQE_OPCODE(REQ_ERR);
	CQE_OPCODE(RESP_ERR);
	CQE_OPCODE(INVALID);
	assert_int_equal(mt_op_from_verbs(IBV_WR_ATOMIC_FETCH_AND_ADD), MLX5_OPCODE_ATOMIC_FA);
	assert_int_equal(mt_op_from_verbs(IBV_WR_SEND_WITH_IMM), MLX5_OPCODE_SEND_IMM);
	assert_int_equal(mt_op_from_verbs(IBV_WR_SEND_WITH_INV), MLX5_OPCODE_SEND_INVAL);
	assert_int_equal(mt_op_from_verbs(IBV_WR_TSO), MLX5_OPCODE_TSO);
}

#define SYNDROME(syndrome, status) \
	do { \
		assert_int_equal(mt_status_from_syndrome(MLX5_CQE_SYNDROME_##syndrome), \
				 IBV_WC_##status); \
		assert_string_equal(mt_status_name(IBV_WC_##status), #status); \
	} while (0)

static void statuses(void **state)
{
	(void)state;
	SYNDROME(LOCAL_LENGTH_ERR, LOC_LEN_ERR);
	SYNDROME(LOCAL_QP_OP_ERR, LOC_QP_OP_ERR);
	SYNDROME(LOCAL_PROT_ERR, LOC_PROT_ERR);
	SYNDROME(WR_FLUSH_ERR, WR_FLUSH_ERR);
	SYNDROME(MW_BIND_ERR, MW_BIND_ERR);
	SYNDROME(BAD_RESP_ERR, BAD_RESP_ERR);
	SYNDROME(LOCAL_ACCESS_ERR, LOC_ACCESS_ERR);
	SYNDROME(REMOTE_INVAL_REQ_ERR, REM_INV_REQ_ERR);
	SYNDROME(REMOTE_ACCESS_ERR, REM_ACCESS_ERR);
	SYNDROME(REMOTE_OP_ERR, REM_OP_ERR);
	SYNDROME(TRANSPORT_RETRY_EXC_ERR, RETRY_EXC_ERR);
	SYNDROME(RNR_RETRY_EXC_ERR, RNR_RETRY_EXC_ERR);
	SYNDROME(REMOTE_ABORTED_ERR, REM_ABORT_ERR);
	assert_int_equal(mt_status_from_syndrome(0), IBV_WC_GENERAL_ERR);
	assert_int_equal(mt_status_from_syndrome(0x7f), IBV_WC_GENERAL_ERR);
	assert_string_equal(mt_status_name(IBV_WC_TM_RNDV_INCOMPLETE), "TM_RNDV_INCOMPLETE");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cqe_offsets),	cmocka_unit_test(wqe_offsets),
		cmocka_unit_test(bit_fields),	cmocka_unit_test(setting_a_field_changes_only_it),
		cmocka_unit_test(opcode_names), cmocka_unit_test(statuses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
