#include "output/table/columns.h"

#include "output/object.h"

#define EMPTY ((struct mt_value){ MT_VALUE_EMPTY })
#define WHEN(valid, kind, member, value) \
	((valid) ? (struct mt_value){ MT_VALUE_##kind, .member = (value) } : EMPTY)
#define NUMBER(valid, value) WHEN(valid, UNSIGNED, number, value)
#define FLAG(valid, value) NUMBER(valid, (value) != 0)
#define HEX(valid, value) WHEN(valid, HEX, number, value)
#define NAME(valid, value) WHEN(valid, NAME, text, value)
#define TEXT(value) WHEN((value)[0], TEXT, text, value)
#define TIME(ns) WHEN((ns) != MT_NO_TIME, SIGNED, number, (uint64_t)(ns))
#define QUEUE(number) HEX((number) != MT_NO_NUMBER, number)

/* Defines get_NAME(), in which row is the row. */
#define GETTER(name, value) \
	static inline struct mt_value get_##name(struct mt_table_row *row) \
	{ \
		return value; \
	}

/*
 * Defines the struct mt_column_list mt_ITEMS. Its get() has a statement for each place in the
 * list, with a constant index, so that the compiler puts the getters' code there instead of calls.
 */
#define GET(items, i) \
	get_if_wanted((i) < MT_COUNT(items) ? (items)[(i) % MT_COUNT(items)].get : NULL, \
		      wanted & 1U << (i), row, &cells[(i) % MT_COUNT(items)], at_row, copies_end)
#define GET_4(items, i) GET(items, i), GET(items, (i) + 1), GET(items, (i) + 2), GET(items, (i) + 3)
#define GET_16(items, i) \
	GET_4(items, i), GET_4(items, (i) + 4), GET_4(items, (i) + 8), GET_4(items, (i) + 12)
#define LIST(items) \
	_Static_assert(MT_COUNT(items) <= MT_LIST_COLUMNS_MAX, "start another list"); \
	static void get_##items(struct mt_table_row *row, uint32_t wanted, \
				struct mt_cells *restrict cells, size_t at_row, char **copies_end) \
	{ \
		GET_16(items, 0), GET_16(items, 16); \
	} \
	const struct mt_column_list mt_##items = { items, MT_COUNT(items), get_##items };

static inline __attribute__((always_inline)) void
get_if_wanted(struct mt_value (*get)(struct mt_table_row *row), bool wanted,
	      struct mt_table_row *row, struct mt_cells *cells, size_t at_row, char **copies_end)
{
	if (get && wanted)
		mt_cell_set(cells, at_row, get(row), row, copies_end);
}

static bool completes_with(const struct mt_table_row *row, uint32_t traits)
{
	return row->completion && (row->completion->traits & traits) == traits;
}

static bool posts_with(const struct mt_table_row *row, uint32_t traits)
{
	return (row->work->traits & traits) == traits;
}

static bool has_device_bytes(const struct mt_table_row *row)
{
	return mt_kind_has_device_bytes(row->record->kind);
}

/* Only a send that the host posted has flags of its own. */
static bool has_send_flags(const struct mt_table_row *row)
{
	return row->record->kind == MT_SEND_WQE || row->record->kind == MT_VERBS_SEND;
}

static const char *source_of(const struct mt_table_row *row)
{
	const uint8_t kind = row->record->kind;

	if (mt_kind_is_wire(kind))
		return "wire";
	return has_device_bytes(row) ? "device" : mt_kind_is_verbs_call(kind) ? "verbs" : "other";
}

/* clang-format off */
GETTER(host, TEXT(row->record->origin->host))
GETTER(device, TEXT(row->record->origin->device))
GETTER(pid, NUMBER(row->record->origin->pid, row->record->origin->pid))
GETTER(rank, NUMBER(row->record->origin->rank >= 0, (uint64_t)row->record->origin->rank))
GETTER(run, NUMBER(true, row->record->origin->run))
GETTER(tid, NUMBER(row->record->tid, row->record->tid))
GETTER(method, NAME(true, mt_method_name(row->record->origin->method)))
GETTER(source, NAME(true, source_of(row)))
GETTER(simulated, FLAG(true, row->record->origin->flags & MT_SIMULATED))
GETTER(unreliable, FLAG(true, row->record->flags & MT_UNRELIABLE))
GETTER(first_seen, FLAG(row->record->flags & MT_HAS_HOST_TIME, row->record->flags & MT_FIRST_SEEN))
GETTER(wr_id, NUMBER(row->record->flags & MT_HAS_WR_ID, row->record->wr_id))
GETTER(generation, NUMBER(true, row->queue ? row->queue->generation : row->record->generation))
GETTER(line, NUMBER(row->record->line, row->record->line))
GETTER(host_clock_ns, NUMBER(row->record->flags & MT_HAS_HOST_TIME, row->record->host_ns))

static const struct mt_column origin_columns[] = {
	{ "wr_id", get_wr_id, MT_COLUMN_U64, "the program's own identifier of the request", NULL },
	{ "host", get_host, MT_COLUMN_TEXT, "the machine; for packets, the sender's address", NULL },
	{ "device", get_device, MT_COLUMN_TEXT, "the RDMA device; for packets, the receiver's address", NULL },
	{ "pid", get_pid, MT_COLUMN_INT, "the process", NULL },
	{ "tid", get_tid, MT_COLUMN_INT, "the thread", NULL },
	{ "rank", get_rank, MT_COLUMN_INT, "the rank in a job", NULL },
	{ "run", get_run, MT_COLUMN_INT, "which run of a log that holds several", NULL },
	{ "generation", get_generation, MT_COLUMN_INT, "grows each time a queue's number is used again", NULL },
	{ "source", get_source, MT_COLUMN_TEXT, "device for a NIC's own bytes, verbs for a call's arguments, wire for packets", NULL },
	{ "method", get_method, MT_COLUMN_TEXT, "how it was captured: rings, debug-log, log or pcap", NULL },
	{ "simulated", get_simulated, MT_COLUMN_INT, "1 if the software device made it", NULL },
	{ "unreliable", get_unreliable, MT_COLUMN_INT, "1 if it is from a log in which writers interleaved", NULL },
	{ "line", get_line, MT_COLUMN_INT, "its line in a text input, or its packet in a capture", NULL },
	{ "host_clock_ns", get_host_clock_ns, MT_COLUMN_U64, "the host's time since 1970; since boot in a kernel log", NULL },
	{ "first_seen", get_first_seen, MT_COLUMN_INT, "1 if the host's time is when it was found in its ring, not when it was posted or polled", NULL },
};
LIST(origin_columns)

GETTER(syndrome, HEX(completes_with(row, MT_CQE_HAS_SYNDROME | MT_CQE_WHOLE), row->completion->syndrome))
GETTER(vendor_syndrome, HEX(completes_with(row, MT_CQE_HAS_SYNDROME), row->completion->vendor_syndrome))
GETTER(hw_syndrome, HEX(completes_with(row, MT_CQE_HAS_SYNDROME | MT_CQE_WHOLE), row->completion->hw_syndrome))
GETTER(timestamp, NUMBER(completes_with(row, MT_CQE_HAS_TIMESTAMP), row->completion->timestamp))

static const struct mt_column completion_columns[] = {
	{ "syndrome", get_syndrome, MT_COLUMN_INT, "the error as the NIC gives it, from which status follows", NULL },
	{ "vendor_syndrome", get_vendor_syndrome, MT_COLUMN_INT, "ibv_wc's vendor_err", NULL },
	{ "hw_syndrome", get_hw_syndrome, MT_COLUMN_INT, "the hardware's own error code", NULL },
	{ "timestamp", get_timestamp, MT_COLUMN_U64, "the NIC's clock, raw", NULL },
};
LIST(completion_columns)

GETTER(host_ns, TIME(row->entry->host_ns))
GETTER(batch_end, FLAG(row->record->flags & MT_BATCH_KNOWN, row->record->flags & MT_BATCH_END))
GETTER(payload_zeroed, FLAG(has_device_bytes(row), row->record->flags & MT_PAYLOAD_ZEROED))
GETTER(number, QUEUE(row->record->number))
GETTER(cqe_qpn, HEX(completes_with(row, MT_CQE_HAS_QUEUE), row->completion->qpn))
GETTER(cqe_opcode, NAME(row->completion, mt_cqe_opcode_name(row->completion->opcode)))
GETTER(wqe_opcode, NAME(completes_with(row, MT_CQE_REQUESTER) && row->completion->op != MT_OP_UNKNOWN,
			mt_op_name(row->completion->op)))
GETTER(byte_cnt, NUMBER(completes_with(row, MT_CQE_HAS_LENGTH), row->completion->byte_cnt))
GETTER(cqe_imm, NUMBER(completes_with(row, MT_CQE_HAS_IMM), row->completion->imm))
GETTER(invalidated_rkey, HEX(completes_with(row, MT_CQE_HAS_INVALIDATED), row->completion->imm))
GETTER(time_ns, TIME(row->entry->nic_ns))
GETTER(time_error_ns, TIME(row->entry->nic_error_ns))
GETTER(cqe_status, NAME(row->completion->status != MT_STATUS_NONE, mt_status_name(row->completion->status)))
/* clang-format on */

static inline struct mt_value get_format(struct mt_table_row *row)
{
	const struct mt_record *record = row->record;

	if (row->completion->opcode == MT_CQE_COMPRESSED)
		return NAME(true, mt_cqe_format_name(MT_CQE_FORMAT_COMPRESSED));
	return NAME(has_device_bytes(row),
		    mt_cqe_format_name(mt_cqe_format(mt_cqe_half(record->data, record->size))));
}

static inline struct mt_value get_raw(struct mt_table_row *row)
{
	if (!has_device_bytes(row))
		return EMPTY;
	return (struct mt_value){ MT_VALUE_BYTES, row->record->size, .bytes = row->record->data };
}

/* Returns how many there are. */
static uint32_t sges_of(const struct mt_table_row *row, struct mt_sge sges[MT_SGE_MAX])
{
	return row->entry ? mt_entry_sges(row->entry, sges) : mt_request_sges(row->request, sges);
}

static inline struct mt_value get_lkey(struct mt_table_row *row)
{
	struct mt_sge sges[MT_SGE_MAX];

	return HEX(sges_of(row, sges), sges[0].lkey);
}

static inline struct mt_value get_addr(struct mt_table_row *row)
{
	struct mt_sge sges[MT_SGE_MAX];

	return HEX(sges_of(row, sges), sges[0].addr);
}

static inline struct mt_value get_sges(struct mt_table_row *row)
{
	struct mt_sge sges[MT_SGE_MAX];

	mt_format_sges(row->scratch, MT_VALUE_TEXT_BYTES, sges, sges_of(row, sges));
	return TEXT(row->scratch);
}

static inline struct mt_value get_inline_data(struct mt_table_row *row)
{
	const struct mt_wqe_layout *layout = &row->entry->layout;

	if (!layout->inline_bytes || row->record->flags & MT_PAYLOAD_ZEROED)
		return EMPTY;
	return (struct mt_value){ MT_VALUE_BYTES, layout->inline_bytes,
				  .bytes = row->record->data + layout->at[MT_SEG_INLINE] + 4 };
}

static inline struct mt_value get_fields(struct mt_table_row *row)
{
	const struct mt_record *record = row->record;

	if (row->fields_as_record) {
		row->scratch[0] = (char)record->kind;
		memcpy(row->scratch + 1, record->data, record->size);
		return (struct mt_value){ MT_VALUE_BYTES, 1 + record->size, .text = row->scratch };
	}
	mt_object_format(row->scratch, MT_VALUE_TEXT_BYTES, record);
	return TEXT(row->scratch);
}

/* clang-format off */
#define HOST_NS(when) { "host_ns", get_host_ns, MT_COLUMN_INT, "when it was " when ", by the host's clock", NULL }
#define RAW(what) { "raw", get_raw, MT_COLUMN_BYTES, "the entry's bytes in hex: " what, NULL }
#define PAYLOAD_ZEROED { "payload_zeroed", get_payload_zeroed, MT_COLUMN_INT, "1 if payload in it was zeroed as the trace was written", NULL }

static const struct mt_column cqe_columns[] = {
	{ "cqn", get_number, MT_COLUMN_INT, "the CQ", NULL },
	{ "qpn", get_cqe_qpn, MT_COLUMN_INT, "the QP", NULL },
	{ "opcode", get_cqe_opcode, MT_COLUMN_TEXT, "what kind of entry this is; COMPRESSED for one that holds several", NULL },
	{ "wqe_opcode", get_wqe_opcode, MT_COLUMN_TEXT, "the operation that a requester completed", NULL },
	{ "byte_cnt", get_byte_cnt, MT_COLUMN_INT, "bytes received or read; with UD, 40 more", NULL },
	{ "time_ns", get_time_ns, MT_COLUMN_INT, "timestamp converted; empty while the clock's rate is unknown", NULL },
	HOST_NS("polled"),
	{ "status", get_cqe_status, MT_COLUMN_TEXT, "as in enum ibv_wc_status", NULL },
	{ "imm", get_cqe_imm, MT_COLUMN_INT, "the immediate, read big-endian", NULL },
	{ "invalidated_rkey", get_invalidated_rkey, MT_COLUMN_INT, "the key that the send invalidated", NULL },
	{ "format", get_format, MT_COLUMN_TEXT, "plain, scatter32, scatter64 (payload in the entry) or compressed", NULL },
	{ "batch_end", get_batch_end, MT_COLUMN_INT, "1 on the last CQE of a poll", NULL },
	PAYLOAD_ZEROED,
	RAW("64, or 128"),
	{ "time_error_ns", get_time_error_ns, MT_COLUMN_INT, "the most by which time_ns can be off; empty unless it is tied to host times", NULL },
};
LIST(cqe_columns)

GETTER(qpn, HEX(row->queue && !row->queue->is_srq, row->queue->number))
GETTER(srqn, HEX(row->queue && (row->queue->is_srq || (row->queue->srq && row->work->op == MT_OP_RECV)),
		 row->queue->is_srq ? row->queue->number : row->queue->srq->number))
GETTER(queue, NAME(true, row->work->op == MT_OP_RECV ? "recv" : "send"))
GETTER(wqe_index, NUMBER(posts_with(row, MT_WQE_HAS_INDEX), row->work->index))
GETTER(opcode, NAME(true, mt_op_name(row->work->op)))
GETTER(length, NUMBER(posts_with(row, MT_WQE_HAS_LENGTH), row->work->length))
GETTER(signaled, FLAG(has_send_flags(row), row->work->traits & MT_WQE_SIGNALED))
GETTER(inline, FLAG(has_send_flags(row), row->work->traits & MT_WQE_INLINE))
GETTER(fence, FLAG(has_send_flags(row), row->work->traits & MT_WQE_FENCE))
GETTER(solicited, FLAG(has_send_flags(row) || row->record->kind == MT_WIRE_MESSAGE, row->work->traits & MT_WQE_SOLICITED))
GETTER(rkey, HEX(posts_with(row, MT_WQE_HAS_REMOTE), row->work->rkey))
GETTER(remote_addr, HEX(posts_with(row, MT_WQE_HAS_REMOTE), row->work->remote_addr))
GETTER(remote_qpn, HEX(posts_with(row, MT_WQE_HAS_DESTINATION), row->work->remote_qpn))
GETTER(imm, NUMBER(posts_with(row, MT_WQE_HAS_IMM), row->work->imm))
GETTER(mkey, HEX(posts_with(row, MT_WQE_HAS_KEY), row->work->imm))
GETTER(num_sge, NUMBER(row->entry ? row->record->kind != MT_WIRE_MESSAGE : row->request->posting && !row->queue->is_wire,
		       row->work->sge_count))
GETTER(qp_type, NAME(row->work->qp_type != MT_QP_UNKNOWN, mt_qp_type_name(row->work->qp_type)))
GETTER(qp_type_guessed, FLAG(row->work->qp_type != MT_QP_UNKNOWN, row->work->traits & MT_WQE_TYPE_GUESSED))
GETTER(malformed, FLAG(has_device_bytes(row), row->work->traits & MT_WQE_MALFORMED))

static const struct mt_column work_columns[] = {
	{ "qpn", get_qpn, MT_COLUMN_INT, "the QP; for packets, the destination QP", NULL },
	{ "srqn", get_srqn, MT_COLUMN_INT, "the SRQ of a receive", NULL },
	{ "queue", get_queue, MT_COLUMN_TEXT, "send or recv", NULL },
	{ "wqe_index", get_wqe_index, MT_COLUMN_INT, "a send's place in 64-byte blocks; a receive's in entries", NULL },
	{ "opcode", get_opcode, MT_COLUMN_TEXT, "the operation; RECV for a receive", NULL },
	{ "length", get_length, MT_COLUMN_INT, "bytes to move; for a receive's WQE the room, for its request what came", NULL },
	{ "signaled", get_signaled, MT_COLUMN_INT, "1 if it asks for a completion", NULL },
	{ "inline", get_inline, MT_COLUMN_INT, "1 if the data is in the WQE", NULL },
	{ "fence", get_fence, MT_COLUMN_INT, "1 if it waits for earlier reads and atomics", NULL },
	{ "solicited", get_solicited, MT_COLUMN_INT, "1 if it asks for an event at the receiver", NULL },
	{ "num_sge", get_num_sge, MT_COLUMN_INT, "how many pointers it has", NULL },
	{ "lkey", get_lkey, MT_COLUMN_INT, "the first pointer's key", NULL },
	{ "addr", get_addr, MT_COLUMN_U64, "the first pointer's address", NULL },
	{ "sges", get_sges, MT_COLUMN_TEXT, "every pointer as lkey:addr:length, with spaces between", NULL },
	{ "rkey", get_rkey, MT_COLUMN_INT, "the key of the peer's memory", NULL },
	{ "remote_addr", get_remote_addr, MT_COLUMN_U64, "the address at the peer", NULL },
	{ "remote_qpn", get_remote_qpn, MT_COLUMN_INT, "UD, DC and packets: the destination QP", NULL },
	{ "imm", get_imm, MT_COLUMN_INT, "the immediate, read big-endian", NULL },
	{ "mkey", get_mkey, MT_COLUMN_INT, "the key to invalidate or change", NULL },
	{ "qp_type", get_qp_type, MT_COLUMN_TEXT, "RC, UC, UD, XRC, DC, RAW_PACKET, UD_UNDERLAY or OTHER", NULL },
	{ "qp_type_guessed", get_qp_type_guessed, MT_COLUMN_INT, "1 if that is a guess from the bytes, in which UC looks like RC", NULL },
	{ "batch_end", get_batch_end, MT_COLUMN_INT, "1 on the last WQE before a doorbell", NULL },
};
LIST(work_columns)

static const struct mt_column wqe_columns[] = {
	HOST_NS("posted"),
	{ "malformed", get_malformed, MT_COLUMN_INT, "1 if its segments do not fit its size", NULL },
	{ "inline_data", get_inline_data, MT_COLUMN_BYTES, "the payload in hex, where it was kept", NULL },
	PAYLOAD_ZEROED,
	RAW("ds * 16 for a send"),
};
LIST(wqe_columns)

static inline struct mt_value get_request_length(struct mt_table_row *row)
{
	const bool unfilled = row->work->op == MT_OP_RECV && row->request->outcome != MT_COMPLETED;

	return unfilled ? EMPTY : get_length(row);
}

GETTER(post_ns, TIME(row->request->post_ns))
GETTER(complete_ns, TIME(row->request->complete_ns))
GETTER(latency_ns, TIME(mt_request_latency_ns(row->request)))
GETTER(nic_ns, TIME(row->request->nic_ns))
GETTER(nic_error_ns, TIME(row->request->nic_error_ns))
GETTER(poll_ns, TIME(row->request->poll_ns))
GETTER(done_by_ns, TIME(row->request->done_by_ns))
GETTER(status, NAME(row->request->status != MT_STATUS_NONE, mt_status_name(row->request->status)))
GETTER(outcome, NAME(true, mt_outcome_name(row->request->outcome)))
GETTER(complete_clock, NAME(row->request->complete_clock, mt_clock_kind_name(row->request->complete_clock)))
GETTER(cqn, QUEUE(row->completion ? row->request->completing->number : MT_NO_NUMBER))
GETTER(sequence, NUMBER(true, row->request->sequence))

static const struct mt_column request_columns[] = {
	{ "length", get_request_length, MT_COLUMN_INT, "bytes to move; for a receive, the bytes that came", NULL },
	{ "post_ns", get_post_ns, MT_COLUMN_INT, "when it was posted; a text log does not say", NULL },
	{ "complete_ns", get_complete_ns, MT_COLUMN_INT, "when it completed; empty unless it has a completion of its own", NULL },
	{ "latency_ns", get_latency_ns, MT_COLUMN_INT, "complete_ns less post_ns", NULL },
	{ "status", get_status, MT_COLUMN_TEXT, "as in enum ibv_wc_status; empty if the trace does not show it", NULL },
	{ "outcome", get_outcome, MT_COLUMN_TEXT, "completed; covered by a later completion; outstanding at the end; or lost", NULL },
	{ "complete_clock", get_complete_clock, MT_COLUMN_TEXT, "where complete_ns is from: nic, poll or wire", NULL },
	{ "nic_ns", get_nic_ns, MT_COLUMN_INT, "the NIC's time of its completion", NULL },
	{ "poll_ns", get_poll_ns, MT_COLUMN_INT, "when the program polled its completion", NULL },
	{ "done_by_ns", get_done_by_ns, MT_COLUMN_INT, "an upper bound: when the completion came that retired it", NULL },
	{ "cqn", get_cqn, MT_COLUMN_INT, "the CQ of its completion", NULL },
	{ "cqe_opcode", get_cqe_opcode, MT_COLUMN_TEXT, "the opcode of its completion", NULL },
	{ "sequence", get_sequence, MT_COLUMN_INT, "its place in the order of posting", NULL },
	{ "nic_error_ns", get_nic_error_ns, MT_COLUMN_INT, "the most by which nic_ns can be off", NULL },
};
LIST(request_columns)

static const struct mt_connection *connection_of(const struct mt_table_row *row)
{
	const struct mt_connection *connection = row->request->connection, *settled;

	if (!connection || !row->peers || connection->index >= mt_join_connection_count(row->peers))
		return connection;
	/* An input that grew between the two passes may number its connections differently. */
	settled = mt_join_connection(row->peers, connection->index);
	return settled->queue->origin == row->queue->origin &&
	       settled->queue->number == row->queue->number &&
	       settled->peer_qpn == connection->peer_qpn ? settled : connection;
}

/* One of which nothing is known stands for a peer that is not in the input. */
static const struct mt_origin no_origin = { .rank = MT_NO_RANK };
static const struct mt_queue no_peer = { .origin = &no_origin, .number = MT_NO_NUMBER };

static const struct mt_queue *peer_of(const struct mt_table_row *row)
{
	const struct mt_queue *peer = mt_connection_peer(connection_of(row), MT_PEER_INFERRED);

	return peer ? peer : &no_peer;
}

static uint32_t peer_qpn_of(const struct mt_table_row *row)
{
	const struct mt_connection *connection = row->request->connection;

	if (row->work->traits & MT_WQE_HAS_DESTINATION)
		return row->work->remote_qpn;
	return connection && connection->peer_qpn != MT_NO_NUMBER ? connection->peer_qpn :
								    peer_of(row)->number;
}

#define PEER (peer_of(row))
GETTER(peer_qpn, QUEUE(peer_qpn_of(row)))
GETTER(peer_rank, NUMBER(PEER->origin->rank >= 0, (uint64_t)PEER->origin->rank))
GETTER(peer_host, TEXT(row->queue->is_wire ? mt_origin_destination(row->queue->origin) : PEER->origin->host))
GETTER(peer_device, TEXT(PEER->origin->device))
GETTER(peer_pid, NUMBER(PEER->origin->pid, PEER->origin->pid))
GETTER(peer_generation, NUMBER(PEER != &no_peer, PEER->generation))
GETTER(peer_inferred, FLAG(PEER != &no_peer, !mt_recorded_peer(connection_of(row))))

static const struct mt_column peer_columns[] = {
	{ "peer_qpn", get_peer_qpn, MT_COLUMN_INT, "the QP at the other end, when this request ran", NULL },
	{ "peer_rank", get_peer_rank, MT_COLUMN_INT, "that QP's rank, if the input holds it too", NULL },
	{ "peer_host", get_peer_host, MT_COLUMN_TEXT, "its machine; for packets, the receiver's address", NULL },
	{ "peer_device", get_peer_device, MT_COLUMN_TEXT, "its RDMA device", NULL },
	{ "peer_pid", get_peer_pid, MT_COLUMN_INT, "its process", NULL },
	{ "peer_generation", get_peer_generation, MT_COLUMN_INT, "which use of its number it is, as generation", NULL },
	{ "peer_inferred", get_peer_inferred, MT_COLUMN_INT, "1 if no record names it, and it was found by its number or its messages", NULL },
};
LIST(peer_columns)

#define COVERED (row->request->covered)
GETTER(covered_requests, NUMBER(COVERED, COVERED->requests))
GETTER(covered_bytes, NUMBER(COVERED, COVERED->bytes))
GETTER(covered_service_ns, TIME(COVERED ? COVERED->service_ns : MT_NO_TIME))
GETTER(service_ns, TIME(mt_request_service_ns(row->request)))

static const struct mt_column covered_columns[] = {
	{ "covered_requests", get_covered_requests, MT_COLUMN_INT, "how many sends the completion ended that ended this one", NULL },
	{ "covered_bytes", get_covered_bytes, MT_COLUMN_INT, "their bytes", NULL },
	{ "covered_service_ns", get_covered_service_ns, MT_COLUMN_INT, "from when the first of them could start, to that completion", NULL },
	{ "service_ns", get_service_ns, MT_COLUMN_INT, "this request's share of that, by bytes; empty if the QP may have been idle", NULL },
};
LIST(covered_columns)

static struct mt_wire_event_data event_of(const struct mt_table_row *row)
{
	struct mt_wire_event_data event;

	mt_record_get(row->record, &event, sizeof(event));
	return event;
}

#define DELAYED (row->entry->request)
GETTER(event, NAME(mt_wire_event_name(event_of(row).event), mt_wire_event_name(event_of(row).event)))
GETTER(event_qpn, QUEUE(row->queue ? row->queue->number : row->record->number))
GETTER(code, HEX(true, event_of(row).code))
GETTER(psn, NUMBER(event_of(row).event != MT_WIRE_CNP && event_of(row).event != MT_WIRE_PFC, event_of(row).psn))
GETTER(wait_ns, NUMBER(event_of(row).wait_ns, event_of(row).wait_ns))
GETTER(pause_quanta, NUMBER(event_of(row).pause_quanta, event_of(row).pause_quanta))
GETTER(delayed_opcode, NAME(DELAYED, mt_op_name(DELAYED->work.op)))
GETTER(delayed_length, NUMBER(DELAYED && DELAYED->work.traits & MT_WQE_HAS_LENGTH, DELAYED->work.length))
GETTER(delayed_post_ns, TIME(DELAYED ? DELAYED->post_ns : MT_NO_TIME))
GETTER(delayed_sequence, NUMBER(DELAYED, DELAYED->sequence))
GETTER(delayed_wr_id, NUMBER(DELAYED && DELAYED->posting->flags & MT_HAS_WR_ID, DELAYED->posting->wr_id))

static const struct mt_column event_columns[] = {
	{ "event", get_event, MT_COLUMN_TEXT, "NAK, RNR, RETRANSMISSION, CNP, ECN, PFC or UNKNOWN_OPCODE", NULL },
	{ "qpn", get_event_qpn, MT_COLUMN_INT, "the QP that it delayed, as --records request names it", NULL },
	HOST_NS("captured"),
	{ "code", get_code, MT_COLUMN_INT, "a NAK's syndrome, the priorities paused, or else the packet's opcode", NULL },
	{ "psn", get_psn, MT_COLUMN_INT, "the packet's sequence number", NULL },
	{ "wait_ns", get_wait_ns, MT_COLUMN_INT, "how long an RNR NAK asks the sender to wait", NULL },
	{ "pause_quanta", get_pause_quanta, MT_COLUMN_INT, "how long a pause is, in units of 512 bit times", NULL },
	{ "opcode", get_delayed_opcode, MT_COLUMN_TEXT, "of the request that it delayed", NULL },
	{ "length", get_delayed_length, MT_COLUMN_INT, "of that request", NULL },
	{ "post_ns", get_delayed_post_ns, MT_COLUMN_INT, "of that request", NULL },
	{ "sequence", get_delayed_sequence, MT_COLUMN_INT, "of that request", NULL },
	{ "wr_id", get_delayed_wr_id, MT_COLUMN_U64, "of that request", NULL },
};
LIST(event_columns)

GETTER(kind, NAME(true, mt_schema_of(row->record->kind)->name))

static const struct mt_column object_columns[] = {
	{ "kind", get_kind, MT_COLUMN_TEXT, "process, device, cq, qp, srq, mr, clock, async_event, loss, info, module, wire_event or error_line", NULL },
	{ "number", get_number, MT_COLUMN_INT, "the queue's number, the region's lkey, or the port", NULL },
	HOST_NS("recorded"),
	{ "fields", get_fields, MT_COLUMN_TEXT, "all else, as name=value; in JSON each is a key of its own", NULL },
};
LIST(object_columns)
/* clang-format on */
