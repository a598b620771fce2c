/* Compares the settings of the two ends of a connection, when both were recorded. */
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"
#include "trace/schema.h"

#define PKEY_FULL_MEMBER 0x8000
#define CONNECTIONS_TOLD_MAX 3

enum mismatch {
	MTU,
	PSN,
	REVERSE_PSN,
	GID_TYPE,
	PKEY,
	READ_DEPTH,
	REVERSE_READ_DEPTH,
	MISMATCHES
};

static const char *const steps[MISMATCHES] = {
	[MTU] = "Give both QPs the same path_mtu: the smaller of the two ports' active_mtu.",
	[PSN] = "Give each QP the other's sq_psn as its rq_psn.",
	[REVERSE_PSN] = "Give each QP the other's sq_psn as its rq_psn.",
	[GID_TYPE] = "Choose GID indices of one type on both hosts; 'show_gids' lists them.",
	[PKEY] = "Choose P_Key indices that hold the same key, with full membership at one end.",
	[READ_DEPTH] = "Keep max_rd_atomic at or below the peer's max_dest_rd_atomic.",
	[REVERSE_READ_DEPTH] = "Keep max_rd_atomic at or below the peer's max_dest_rd_atomic.",
};

static bool sends_to(const struct mt_connection_settings *from,
		     const struct mt_connection_settings *to)
{
	return from->send_psn != MT_NO_NUMBER && to->recv_psn != MT_NO_NUMBER;
}

static bool pkeys_clash(uint16_t ours, uint16_t theirs)
{
	return ours && theirs &&
	       ((ours ^ theirs) & ~PKEY_FULL_MEMBER || !((ours | theirs) & PKEY_FULL_MEMBER));
}

/* A bit for each mismatch; 0 unless the peer is recorded. */
static uint32_t compare(const struct mt_connection *connection)
{
	const struct mt_connection_settings *a, *b;
	bool is_rc;

	if (!mt_recorded_peer(connection) || !connection->reverse)
		return 0;
	a = &connection->settings;
	b = &connection->reverse->settings;
	/* A UC responder takes any PSN at the start of a message. */
	is_rc = connection->queue->type == MT_QP_RC;
	return (a->mtu_bytes && b->mtu_bytes && a->mtu_bytes != b->mtu_bytes) << MTU |
	       (is_rc && sends_to(a, b) && a->send_psn != b->recv_psn) << PSN |
	       (is_rc && sends_to(b, a) && b->send_psn != a->recv_psn) << REVERSE_PSN |
	       (a->gid_type && b->gid_type && a->gid_type != b->gid_type) << GID_TYPE |
	       pkeys_clash(a->pkey, b->pkey) << PKEY |
	       (is_rc && sends_to(a, b) && a->max_rd_atomic > b->max_dest_rd_atomic) << READ_DEPTH |
	       (is_rc && sends_to(b, a) && b->max_rd_atomic > a->max_dest_rd_atomic)
		       << REVERSE_READ_DEPTH;
}

static const char *gid_type_name(uint8_t type)
{
	return mt_gid_type_name(type) ? mt_gid_type_name(type) : "unknown";
}

/* It follows "This QP's" or the like. */
static void append_mismatch(struct mt_text *text, const struct mt_connection *connection,
			    enum mismatch mismatch)
{
	const struct mt_connection_settings *a = &connection->settings;
	const struct mt_connection_settings *b = &connection->reverse->settings;

	if (mismatch == MTU)
		mt_text_append(text, "path MTU is %u, but the peer's is %u.", a->mtu_bytes,
			       b->mtu_bytes);
	else if (mismatch == PSN)
		mt_text_append(text, "sq_psn is 0x%x, but the peer's rq_psn is 0x%x.", a->send_psn,
			       b->recv_psn);
	else if (mismatch == REVERSE_PSN)
		mt_text_append(text, "rq_psn is 0x%x, but the peer's sq_psn is 0x%x.", a->recv_psn,
			       b->send_psn);
	else if (mismatch == GID_TYPE)
		mt_text_append(text, "GID type is %s, but the peer's is %s.",
			       gid_type_name(a->gid_type), gid_type_name(b->gid_type));
	else if (mismatch == PKEY)
		mt_text_append(text, "P_Key is 0x%x, and the peer's is 0x%x: %s.", a->pkey, b->pkey,
			       (a->pkey ^ b->pkey) & ~PKEY_FULL_MEMBER ?
				       "they are different partitions" :
				       "both are limited members");
	else if (mismatch == READ_DEPTH)
		mt_text_append(text,
			       "max_rd_atomic is %u, but the peer's max_dest_rd_atomic is %u.",
			       a->max_rd_atomic, b->max_dest_rd_atomic);
	else
		mt_text_append(text,
			       "max_dest_rd_atomic is %u, but the peer's max_rd_atomic is %u.",
			       a->max_dest_rd_atomic, b->max_rd_atomic);
}

/* The mismatches that can give this failure. */
static uint32_t can_cause(const struct mt_failure *failure)
{
	const struct mt_error_line_data *error = &failure->first.error;
	const struct mt_connection *connection = failure->first.connection;
	const uint32_t mtu_bytes =
		MT_MIN(connection->settings.mtu_bytes, connection->reverse->settings.mtu_bytes);
	const bool one_packet = error->flags & MT_LINE_REQUESTER &&
				failure->context.request.posted && error->length <= mtu_bytes;
	const uint32_t mtu = one_packet ? 0 : 1 << MTU;
	const bool reads = error->op != MT_OP_RECV && mt_op_traits(error->op) & MT_OP_WRITES_LOCAL;

	switch (error->status) {
	case IBV_WC_RETRY_EXC_ERR:
		return mtu | 1 << PSN | 1 << GID_TYPE | 1 << PKEY;
	case IBV_WC_REM_INV_REQ_ERR:
		return mtu | (reads ? 1 << READ_DEPTH : 0);
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_BAD_RESP_ERR:
		return mtu;
	default:
		return 0;
	}
}

bool mt_tell_mismatches(struct mt_failure *failure)
{
	const uint32_t mismatches = compare(failure->first.connection);
	const uint32_t causes = mismatches ? mismatches & can_cause(failure) : 0;

	for (enum mismatch mismatch = 0; mismatch < MISMATCHES; mismatch++) {
		struct mt_text *text;

		if (!(mismatches >> mismatch & 1))
			continue;
		text = mt_text_list_next(&failure->facts);
		mt_text_append(text, "This QP's ");
		append_mismatch(text, failure->first.connection, mismatch);
		if (causes >> mismatch & 1)
			mt_text_list_add(&failure->steps, "%s", steps[mismatch]);
	}
	return causes;
}

static bool was_told(const struct mt_diagnosis_result *result,
		     const struct mt_connection *connection)
{
	for (uint32_t i = 0; i < result->failure_count; i++) {
		const struct mt_failure *failure = result->failures[i];

		if (!failure->follows && (failure->first.connection == connection ||
					  failure->first.connection == connection->reverse))
			return true;
	}
	return false;
}

static void tell_connection(const struct mt_connection *connection, uint32_t mismatches,
			    struct mt_text_list *facts)
{
	struct mt_text *text = mt_text_list_next(facts);

	mt_text_append(text, "QP 0x%x", connection->queue->number);
	mt_append_origin(text, connection->queue->origin);
	mt_text_append(text, " does not match its peer, QP 0x%x", connection->peer->number);
	mt_append_origin(text, connection->peer->origin);
	mt_text_append(text, ".");
	for (enum mismatch mismatch = 0; mismatch < MISMATCHES; mismatch++) {
		if (!(mismatches >> mismatch & 1))
			continue;
		mt_text_append(text, " Its ");
		append_mismatch(text, connection, mismatch);
	}
}

void mt_tell_other_mismatches(struct mt_diagnosis *diagnosis)
{
	const struct mt_join *join = diagnosis->analysis.join;
	struct mt_diagnosis_result *result = &diagnosis->result;
	uint32_t count = 0;

	for (size_t i = 0; i < mt_join_connection_count(join); i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		const uint32_t mismatches = compare(connection);

		if (mismatches && connection->index < connection->reverse->index &&
		    !was_told(result, connection) && count++ < CONNECTIONS_TOLD_MAX)
			tell_connection(connection, mismatches, &result->facts);
	}
	if (count > CONNECTIONS_TOLD_MAX)
		mt_text_list_add(&result->facts, "The ends of %u more connections do not match.",
				 count - CONNECTIONS_TOLD_MAX);
}
