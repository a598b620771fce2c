/* What the firmware says of itself. A program uses what is claimed, so what is lacking is zero. */
#include "sim/clock.h"
#include "sim/devx/firmware.h"
#include "sim/keys.h"
#include "sim/settings.h"

#define LOG(value) __builtin_ctz(value)

enum {
	PAGE_GENERAL = 0,
	PAGE_ATOMIC = 3,
	PORT_IS_ETHERNET = FIELD(439, 1),
	HAS_DCT = FIELD(538, 1),
	OUT_OF_ORDER_DC_AND_RC = FIELD(819, 2),
	CLOCK_KHZ = FIELD(1248, 32),
	PORT_GUID = FIELD(384, 64),
	PORT_NODE_GUID = FIELD(448, 64),
	PORT_LID = FIELD(768, 16),
};

static const struct {
	uint8_t page;
	unsigned int field;
	uint32_t value;
} capabilities[] = {
	{ PAGE_GENERAL, FIELD(128, 8), LOG(SIM_MAX_QUEUE_DEPTH) }, /* log_max_srq_sz */
	{ PAGE_GENERAL, FIELD(136, 8), LOG(SIM_MAX_QUEUE_DEPTH) }, /* log_max_qp_sz */
	{ PAGE_GENERAL, FIELD(155, 5), LOG(SIM_QPS) }, /* log_max_qp */
	{ PAGE_GENERAL, FIELD(171, 5), LOG(SIM_RQS) }, /* log_max_srq */
	{ PAGE_GENERAL, FIELD(200, 8), LOG(SIM_MAX_CQES + 1) }, /* log_max_cq_sz */
	{ PAGE_GENERAL, FIELD(219, 5), LOG(SIM_CQS) }, /* log_max_cq */
	{ PAGE_GENERAL, FIELD(234, 6), LOG(SIM_MKEYS) }, /* log_max_mkey */
	{ PAGE_GENERAL, FIELD(264, 1), 1 }, /* fixed_buffer_size: keys of equal entries */
	{ PAGE_GENERAL, FIELD(282, 6), LOG(SIM_MAX_EXTENTS) }, /* log_max_klm_list_size */
	{ PAGE_GENERAL, FIELD(298, 6), LOG(SIM_MAX_READ_DEPTH) }, /* log_max_ra_req_dc */
	{ PAGE_GENERAL, FIELD(314, 6), LOG(SIM_MAX_READ_DEPTH) }, /* log_max_ra_res_dc */
	{ PAGE_GENERAL, FIELD(330, 6), LOG(SIM_MAX_READ_DEPTH) }, /* log_max_ra_req_qp */
	{ PAGE_GENERAL, FIELD(346, 6), LOG(SIM_MAX_READ_DEPTH) }, /* log_max_ra_res_qp */
	{ PAGE_GENERAL, FIELD(440, 8), 1 }, /* num_ports */
	{ PAGE_GENERAL, FIELD(451, 5), LOG(SIM_MAX_MESSAGE_BYTES) }, /* log_max_msg */
	{ PAGE_GENERAL, FIELD(508, 4), 1 }, /* cqe_version */
	{ PAGE_GENERAL, FIELD(512, 1), 1 }, /* compact_address_vector */
	{ PAGE_GENERAL, FIELD(542, 1), 1 }, /* atomic */
	{ PAGE_GENERAL, FIELD(573, 3), 7 }, /* ud, uc, rc */
	{ PAGE_GENERAL, FIELD(656, 16), SIM_MAX_SEND_WQE_BYTES }, /* max_wqe_sz_sq */
	{ PAGE_GENERAL, FIELD(688, 16), SIM_MAX_RECV_WQE_BYTES }, /* max_wqe_sz_rq */
	{ PAGE_GENERAL, FIELD(720, 16), SIM_MAX_SEND_WQE_BYTES }, /* max_wqe_sz_sq_dc */
	{ PAGE_GENERAL, FIELD(899, 5), LOG(SIM_RQS) }, /* log_max_rmp */
	{ PAGE_ATOMIC, FIELD(64, 2), 1 }, /* 8-byte answers are in the host's byte order */
	{ PAGE_ATOMIC, FIELD(144, 16), 0xf }, /* both operations, plain and masked */
	{ PAGE_ATOMIC, FIELD(176, 16), 4 | 8 }, /* atomic_size_qp */
	{ PAGE_ATOMIC, FIELD(208, 16), 4 | 8 }, /* atomic_size_dc */
};

int sim_firmware_query_capabilities(struct sim_firmware_call *call)
{
	/* The lowest bit chooses between the current values and the highest, which are the same. */
	uint64_t page = sim_get(call->in, CMD_OP_MOD) >> 1;
	uint8_t *out = call->out + CMD_HEADER_BYTES;

	for (size_t i = 0; i < sizeof(capabilities) / sizeof(capabilities[0]); i++) {
		if (capabilities[i].page == page)
			sim_set(out, capabilities[i].field, capabilities[i].value);
	}
	if (page == PAGE_GENERAL) {
		sim_set(out, PORT_IS_ETHERNET, sim_settings.roce);
		sim_set(out, HAS_DCT, !!(sim_settings.features & SIM_DC));
		sim_set(out, OUT_OF_ORDER_DC_AND_RC,
			sim_settings.features & SIM_OUT_OF_ORDER ? 3 : 0);
		sim_set(out, CLOCK_KHZ, SIM_CLOCK_KHZ);
	}
	return 0;
}

int sim_firmware_query_port(struct sim_firmware_call *call)
{
	uint8_t *out = call->out + CMD_HEADER_BYTES;

	sim_set(out, PORT_GUID, SIM_GUID);
	sim_set(out, PORT_NODE_GUID, SIM_GUID);
	sim_set(out, PORT_LID, sim_settings.roce ? 0 : SIM_LID);
	return 0;
}
