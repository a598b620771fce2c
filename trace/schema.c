#include "trace/schema.h"

#include <errno.h>

#include "hw/cqe.h"

#define NAME_IN(value, ...) \
	static const char *const names[] = { __VA_ARGS__ }; \
\
	return (value) < MT_COUNT(names) ? names[value] : NULL

const char *mt_loss_name(uint32_t cause)
{
	NAME_IN(cause, NULL, "dropped", "not_seen", "fallback", "window", "text", "interleaved",
		"block", "cut");
}

const char *mt_wire_event_name(uint32_t event)
{
	NAME_IN(event, NULL, "NAK", "RNR", "RETRANSMISSION", "CNP", "ECN", "PFC", "UNKNOWN_OPCODE",
		"PSN_REUSED");
}

const char *mt_async_event_name(uint32_t type)
{
	NAME_IN(type, "CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED",
		"PATH_MIG", "PATH_MIG_ERR", "DEVICE_FATAL", "PORT_ACTIVE", "PORT_ERR", "LID_CHANGE",
		"PKEY_CHANGE", "SM_CHANGE", "SRQ_ERR", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED",
		"CLIENT_REREGISTER", "GID_CHANGE", "WQ_FATAL");
}

const char *mt_qp_state_name(uint32_t state)
{
	NAME_IN(state, "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR");
}

const char *mt_gid_type_name(uint32_t type)
{
	NAME_IN(type, "unknown", "IB/RoCE v1", "RoCE v2");
}

const char *mt_errno_name(uint32_t error)
{
#define E(name) [E##name] = "E" #name
	NAME_IN(error, E(PERM), E(NOENT), E(INTR), E(IO), E(NXIO), E(2BIG), E(BADF), E(AGAIN),
		E(NOMEM), E(ACCES), E(FAULT), E(BUSY), E(EXIST), E(NODEV), E(INVAL), E(NFILE),
		E(MFILE), E(NOTTY), E(NOSPC), E(RANGE), E(NOSYS), E(NODATA), E(OVERFLOW),
		E(PROTONOSUPPORT), E(OPNOTSUPP), E(ADDRINUSE), E(ADDRNOTAVAIL), E(NETDOWN),
		E(NETUNREACH), E(TIMEDOUT), E(CONNREFUSED), E(HOSTUNREACH), E(REMOTEIO));
#undef E
}

static const char *event_name(uint32_t event)
{
	NAME_IN(event, NULL, "create", "modify", "destroy");
}

static const char *ending_name(uint32_t ending)
{
	NAME_IN(ending, "unknown", "exited", "signaled", "executed");
}

static const char *link_name(uint32_t link)
{
	NAME_IN(link, "unknown", "InfiniBand", "Ethernet");
}

static const char *element_name(uint32_t element)
{
	NAME_IN(element, "device", "port", "cq", "qp", "srq");
}

static const char *topic_name(uint32_t topic)
{
	NAME_IN(topic, NULL, "setting", "variable", "counter_before", "counter_after", "note");
}

static const char *clue_name(uint32_t clue)
{
	NAME_IN(clue, NULL, "iommu_fault", "link_down", "memlock", "process_died", "device_health");
}

static const char *op_name(uint32_t op)
{
	return mt_op_name((enum mt_op)op);
}

static const char *qp_type_name(uint32_t type)
{
	return mt_qp_type_name((enum mt_qp_type)type);
}

/* Each table first defines DATA as its structure. */
/* clang-format off */
#define MEMBER(name, member, shape, style, privacy, name_of) \
	{ name, offsetof(DATA, member), sizeof(((DATA *)0)->member), shape, style, privacy, name_of, 0, 0 }
#define IF(flag, member, style, name_of) \
	{ #member, offsetof(DATA, member), sizeof(((DATA *)0)->member), MT_UNSIGNED, MT_##style, \
	  MT_PUBLIC, name_of, flag, offsetof(DATA, flags) }
#define NUMBER(member) MEMBER(#member, member, MT_UNSIGNED, MT_DECIMAL, MT_PUBLIC, NULL)
#define PRIVATE(member, privacy) MEMBER(#member, member, MT_UNSIGNED, MT_DECIMAL, MT_##privacy, NULL)
#define HEX(member, privacy) MEMBER(#member, member, MT_UNSIGNED, MT_HEX, MT_##privacy, NULL)
#define NAMED(member, name_of) MEMBER(#member, member, MT_UNSIGNED, MT_DECIMAL, MT_PUBLIC, name_of)
#define TEXT(member, privacy) MEMBER(#member, member, MT_ARRAY, MT_TEXT, MT_##privacy, NULL)
#define BYTES(member, privacy) MEMBER(#member, member, MT_ARRAY, MT_BYTES, MT_##privacy, NULL)
#define SITE \
	MEMBER("event", site.event, MT_UNSIGNED, MT_DECIMAL, MT_PUBLIC, event_name), \
	MEMBER("cpu", site.cpu, MT_SIGNED, MT_DECIMAL, MT_PUBLIC, NULL), \
	MEMBER("frames", site.frames, MT_FRAMES, MT_HEX, MT_SECRET, NULL)
#define END { NULL }

#define DATA struct mt_wr_data
static const struct mt_member wr_members[] = {
	NUMBER(opcode), NUMBER(send_flags), PRIVATE(imm, VALUE), HEX(rkey, KEY),
	HEX(remote_addr, ADDRESS), NUMBER(length), PRIVATE(compare_add, VALUE), PRIVATE(swap, VALUE),
	HEX(remote_qpn, PUBLIC), HEX(remote_qkey, VALUE), NUMBER(sge_count),
	MEMBER("sges", sges, MT_SGES, MT_HEX, MT_ADDRESS, NULL),
	END
};
#undef DATA

#define DATA struct mt_wc_data
static const struct mt_member wc_members[] = {
	NAMED(status, mt_status_name), NUMBER(opcode), HEX(vendor_err, PUBLIC), NUMBER(byte_len),
	PRIVATE(imm, VALUE), HEX(qpn, PUBLIC), HEX(src_qp, PUBLIC), NUMBER(wc_flags), NUMBER(timestamp),
	END
};
#undef DATA

#define DATA struct mt_wire_message_data
static const struct mt_member wire_message_members[] = {
	IF(MT_WIRE_COMPLETED, duration_ns, DECIMAL, NULL), NUMBER(length),
	HEX(remote_addr, ADDRESS), HEX(rkey, KEY),
	PRIVATE(imm, VALUE), NAMED(op, op_name), NUMBER(flags),
	IF(MT_WIRE_COMPLETED, status, DECIMAL, mt_status_name),
	NUMBER(first_psn), NUMBER(packets), NUMBER(retransmitted_packets), HEX(source_qpn, PUBLIC),
	HEX(destination_qpn, PUBLIC), BYTES(source, IDENTITY), BYTES(destination, IDENTITY),
	NUMBER(service_level), NUMBER(traffic_class), HEX(pkey, VALUE), HEX(flow_label, PUBLIC),
	END
};
#undef DATA

#define DATA struct mt_wire_event_data
static const struct mt_member wire_event_members[] = {
	NUMBER(wait_ns), NAMED(event, mt_wire_event_name), HEX(code, PUBLIC), NUMBER(psn),
	HEX(destination_qpn, PUBLIC), BYTES(source, IDENTITY), BYTES(destination, IDENTITY),
	NUMBER(pause_quanta), END
};
#undef DATA

#define DATA struct mt_error_line_data
static const struct mt_member error_line_members[] = {
	NUMBER(flags), IF(MT_LINE_HAS_OP, op, DECIMAL, op_name),
	IF(MT_LINE_HAS_STATUS, status, DECIMAL, mt_status_name),
	IF(MT_LINE_HAS_SYNDROME, syndrome, HEX, NULL), IF(MT_LINE_HAS_VENDOR, vendor_syndrome, HEX, NULL),
	IF(MT_LINE_HAS_HW, hw_syndrome, HEX, NULL), IF(MT_LINE_HAS_INDEX, wqe_counter, DECIMAL, NULL),
	IF(MT_LINE_HAS_HW, hw_syndrome_type, HEX, NULL), TEXT(reporter, PUBLIC), TEXT(peer, IDENTITY),
	TEXT(text, SECRET), BYTES(gid, IDENTITY), BYTES(peer_gid, IDENTITY), HEX(peer_qpn, PUBLIC),
	PRIVATE(peer_lid, IDENTITY), IF(MT_LINE_HAS_PEER_RANK, peer_rank, DECIMAL, NULL),
	HEX(lkey, KEY), HEX(rkey, KEY), NUMBER(length),
	END
};
#undef DATA

#define DATA struct mt_clue_line_data
static const struct mt_member clue_line_members[] = {
	NAMED(clue, clue_name), TEXT(text, SECRET),
	END
};
#undef DATA

#define DATA struct mt_process_data
static const struct mt_member process_members[] = {
	NAMED(event, event_name), NAMED(ending, ending_name), NUMBER(code), NUMBER(parent_pid),
	TEXT(command, SECRET),
	END
};
#undef DATA

#define DATA struct mt_device_data
static const struct mt_member device_members[] = {
	NUMBER(clock_khz), HEX(node_guid, IDENTITY), HEX(vendor_id, PUBLIC), NUMBER(part_id),
	NAMED(link_layer, link_name), NUMBER(link_mbps), NUMBER(mtu_bytes), PRIVATE(lid, IDENTITY),
	TEXT(firmware, PUBLIC), TEXT(provider, PUBLIC),
	END
};
#undef DATA

#define DATA struct mt_cq_data
static const struct mt_member cq_members[] = {
	SITE, NUMBER(entries), NUMBER(entry_bytes), NUMBER(create_flags), NUMBER(has_channel),
	NUMBER(empty_polls),
	END
};
#undef DATA

#define DATA struct mt_polling_data
static const struct mt_member polling_members[] = {
	NUMBER(empty_polls), NUMBER(interval_ns), NUMBER(uncounted_cqs),
	END
};
#undef DATA

#define DATA struct mt_qp_data
static const struct mt_member qp_members[] = {
	SITE, NAMED(type, qp_type_name), NAMED(state, mt_qp_state_name), NUMBER(pd),
	HEX(send_cqn, PUBLIC), HEX(recv_cqn, PUBLIC), HEX(srqn, PUBLIC), NUMBER(max_send_wr),
	NUMBER(max_recv_wr), NUMBER(max_send_sge), NUMBER(max_recv_sge), NUMBER(max_inline_bytes),
	NUMBER(signal_all), NUMBER(access), NUMBER(port), NUMBER(mtu_bytes), HEX(qkey, VALUE),
	HEX(peer_qpn, PUBLIC), PRIVATE(lid, IDENTITY), PRIVATE(peer_lid, IDENTITY), NUMBER(send_psn),
	NUMBER(recv_psn), NUMBER(timeout), NUMBER(retry_count), NUMBER(rnr_retry),
	NUMBER(min_rnr_timer), NUMBER(max_rd_atomic), NUMBER(max_dest_rd_atomic),
	NUMBER(service_level), NUMBER(traffic_class), NUMBER(gid_index), BYTES(gid, IDENTITY),
	BYTES(peer_gid, IDENTITY), IF(MT_HAS_USER_INDEX, flags, DECIMAL, NULL),
	IF(MT_HAS_USER_INDEX, user_index, HEX, NULL), HEX(pkey, VALUE),
	NAMED(gid_type, mt_gid_type_name), HEX(flow_label, PUBLIC), HEX(ece, PUBLIC),
	NUMBER(out_of_order),
	END
};
#undef DATA

#define DATA struct mt_srq_data
static const struct mt_member srq_members[] = {
	SITE, NUMBER(pd), NUMBER(max_wr), NUMBER(max_sge), NUMBER(limit),
	IF(MT_HAS_USER_INDEX, flags, DECIMAL, NULL), IF(MT_HAS_USER_INDEX, user_index, HEX, NULL),
	IF(MT_HAS_USER_INDEX, cqn, HEX, NULL),
	END
};
#undef DATA

#define DATA struct mt_mr_data
static const struct mt_member mr_members[] = {
	SITE, HEX(addr, ADDRESS), NUMBER(length), HEX(lkey, KEY), HEX(rkey, KEY), NUMBER(access),
	NUMBER(pd), NUMBER(dmabuf), NUMBER(indirect), HEX(target_addr, ADDRESS), HEX(target_key, KEY),
	NUMBER(gpu), NUMBER(data_direct),
	END
};
#undef DATA

#define DATA struct mt_clock_data
static const struct mt_member clock_members[] = {
	NUMBER(ticks), NUMBER(khz), NUMBER(error_ns), NUMBER(realtime_ns),
	END
};
#undef DATA

#define DATA struct mt_async_data
static const struct mt_member async_members[] = {
	NAMED(type, mt_async_event_name), NAMED(element, element_name), NUMBER(flags),
	HEX(cq_syndrome, PUBLIC), TEXT(reporter, PUBLIC),
	END
};
#undef DATA

#define DATA struct mt_loss_data
static const struct mt_member loss_members[] = {
	NUMBER(entries), NAMED(cause, mt_loss_name), NAMED(element, element_name), TEXT(text, SECRET),
	END
};
#undef DATA

#define DATA struct mt_info_data
static const struct mt_member info_members[] = {
	NAMED(topic, topic_name), TEXT(name, SECRET), TEXT(value, SECRET),
	END
};
#undef DATA

#define DATA struct mt_failed_call_data
static const struct mt_member failed_call_members[] = {
	SITE, NAMED(error, mt_errno_name), NUMBER(by_library), HEX(addr, ADDRESS), NUMBER(length),
	NUMBER(memlock_bytes), NAMED(state, mt_qp_state_name), NAMED(new_state, mt_qp_state_name),
	PRIVATE(peer_lid, IDENTITY), BYTES(peer_gid, IDENTITY), TEXT(call, PUBLIC),
	TEXT(arguments, PUBLIC), NUMBER(flags), HEX(firmware_status, PUBLIC),
	HEX(firmware_syndrome, PUBLIC), BYTES(gid, IDENTITY), TEXT(reporter, PUBLIC),
	TEXT(text, SECRET),
	END
};
#undef DATA

#define DATA struct mt_module_data
static const struct mt_member module_members[] = {
	HEX(start, SECRET), HEX(end, SECRET), HEX(bias, SECRET), NUMBER(build_id_bytes),
	BYTES(build_id, SECRET), TEXT(path, SECRET),
	END
};
#undef DATA
/* clang-format on */

static const struct mt_member no_members[] = { END };

#define SCHEMA(name, data) \
	{ \
		name, sizeof(struct mt_##data##_data), data##_members \
	}

static const struct mt_schema schemas[MT_KIND_COUNT] = {
	[MT_CQE] = { "cqe", 0, no_members },
	[MT_SEND_WQE] = { "send_wqe", 0, no_members },
	[MT_RECV_WQE] = { "recv_wqe", 0, no_members },
	[MT_SRQ_WQE] = { "srq_wqe", 0, no_members },
	[MT_VERBS_SEND] = SCHEMA("verbs_send", wr),
	[MT_VERBS_RECV] = SCHEMA("verbs_recv", wr),
	[MT_VERBS_SRQ_RECV] = SCHEMA("verbs_srq_recv", wr),
	[MT_VERBS_WC] = SCHEMA("verbs_wc", wc),
	[MT_WIRE_MESSAGE] = SCHEMA("wire_message", wire_message),
	[MT_WIRE_EVENT] = SCHEMA("wire_event", wire_event),
	[MT_ERROR_LINE] = SCHEMA("error_line", error_line),
	[MT_PROCESS] = SCHEMA("process", process),
	[MT_DEVICE] = SCHEMA("device", device),
	[MT_CQ] = SCHEMA("cq", cq),
	[MT_QP] = SCHEMA("qp", qp),
	[MT_SRQ] = SCHEMA("srq", srq),
	[MT_MR] = SCHEMA("mr", mr),
	[MT_CLOCK] = SCHEMA("clock", clock),
	[MT_ASYNC_EVENT] = SCHEMA("async_event", async),
	[MT_LOSS] = SCHEMA("loss", loss),
	[MT_INFO] = SCHEMA("info", info),
	[MT_MODULE] = SCHEMA("module", module),
	[MT_FAILED_CALL] = SCHEMA("failed_call", failed_call),
	[MT_POLLING] = SCHEMA("polling", polling),
	[MT_CLUE_LINE] = SCHEMA("clue_line", clue_line),
};

const struct mt_schema *mt_schema_of(uint32_t kind)
{
	return kind < MT_KIND_COUNT && schemas[kind].name ? &schemas[kind] : NULL;
}

bool mt_record_size_ok(uint32_t kind, uint32_t size)
{
	switch (kind) {
	case MT_CQE:
		return size == MT_CQE_BYTES || size == 2 * MT_CQE_BYTES;
	case MT_SEND_WQE:
		return size && size % MT_WQE_UNIT_BYTES == 0 &&
		       size <= MT_WQE_UNITS_MAX * MT_WQE_UNIT_BYTES;
	default:
		return mt_schema_of(kind) && size <= MT_RECORD_BYTES_MAX;
	}
}

uint64_t mt_member_get(const struct mt_member *member, const void *data)
{
	const uint64_t sign = UINT64_C(1) << (member->bytes * 8 - 1);
	uint64_t value = 0;

	memcpy(&value, (const uint8_t *)data + member->at, member->bytes);
	return member->shape == MT_SIGNED ? (value ^ sign) - sign : value;
}

void mt_record_get(const struct mt_record *record, void *data, size_t size)
{
	const struct mt_schema *schema = mt_schema_of(record->kind);
	const size_t held = MT_MIN(size, record->size);
	char *bytes = data;

	if (held)
		memcpy(bytes, record->data, held);
	memset(bytes + held, 0, size - held);
	/* The kinds that come by the million hold no text. */
	if (!schema || mt_kind_is_verbs_call(record->kind) || mt_kind_is_wire(record->kind))
		return;
	for (const struct mt_member *member = schema->members; member->name; member++)
		if (member->style == MT_TEXT && (size_t)member->at + member->bytes <= size)
			bytes[member->at + member->bytes - 1] = '\0';
}
