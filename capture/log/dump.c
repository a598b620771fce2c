#include "capture/log/dump.h"

#include "hw/cqe.h"

/* Real CQEs are mostly zeros, and packets and other structures mostly not. */
#define BARE_ZEROS_MIN 24

bool mt_is_error_row(const uint8_t *row)
{
	const uint8_t opcode = row[15] >> 4;

	return (opcode == MT_CQE_REQ_ERR || opcode == MT_CQE_RESP_ERR) && !(row[15] & 0x0c);
}

static bool is_good_cqe(const uint8_t *cqe)
{
	const enum mt_cqe_opcode opcode = mt_cqe_opcode(cqe);

	if (opcode > MT_CQE_RESP_SEND_INV || !mt_cqe_qpn(cqe) || !mt_be64(cqe + 48) ||
	    mt_be32(cqe + 40) || cqe[32] || mt_cqe_format(cqe) != MT_CQE_PLAIN)
		return false;
	if (opcode == MT_CQE_REQ)
		return mt_all_zero(cqe, 32) && mt_op_traits((enum mt_op)cqe[56]);
	return !cqe[56] && mt_all_zero(cqe, 12) && !(cqe[44] & 0x80);
}

/* Rows with no heading count only if the bytes look like a CQE. */
static bool is_bare_cqe(const uint8_t *cqe)
{
	uint32_t zeros = 0;

	for (size_t i = 0; i < MT_CQE_BYTES; i++)
		zeros += !cqe[i];
	if (zeros < BARE_ZEROS_MIN)
		return false;
	if (!mt_is_error_row(cqe + 48))
		return is_good_cqe(cqe);
	return mt_status_from_syndrome(mt_cqe_syndrome(cqe)) != MT_STATUS_GENERAL &&
	       (mt_cqe_qpn(cqe) || mt_cqe_opcode(cqe) == MT_CQE_RESP_ERR);
}

static void drop_rows(struct mt_dump *dump, uint32_t at, uint32_t size)
{
	uint8_t *bytes = dump->candidate->bytes;

	memmove(bytes + at, bytes + at + size, dump->size - at - size);
	dump->size -= size;
	dump->foreign_row_at = MT_NO_FOREIGN_ROW;
}

static void check_full(struct mt_dump *dump)
{
	const uint8_t *bytes = dump->candidate->bytes;
	const bool doubtful = dump->foreign_row_at != MT_NO_FOREIGN_ROW && !dump->has_offsets;

	if (dump->rows == MT_ROWS_BARE && !is_bare_cqe(bytes)) {
		/* For bare rows the foreign row is the first after a gap: a CQE may start there. */
		if (doubtful)
			drop_rows(dump, 0, dump->foreign_row_at);
		else
			dump->rejected = true;
	} else if (dump->rows == MT_ROWS_ERROR_CQE &&
		   !mt_is_error_row(bytes + dump->size - MT_ROW_BYTES)) {
		if (doubtful && !dump->interleaved_count)
			drop_rows(dump, dump->foreign_row_at, MT_ROW_BYTES);
		else if (!dump->interleaved_count)
			dump->broken = "the rows under this heading are not those of an error CQE";
	}
}

static void end_row(struct mt_dump *dump)
{
	const uint8_t *bytes = dump->candidate->bytes;
	const uint8_t *row = bytes + dump->size - MT_ROW_BYTES;

	dump->error_row |=
		mt_is_error_row(row) && mt_status_from_syndrome(row[7]) != MT_STATUS_GENERAL;
	if (dump->interleaved_count && dump->pooled < sizeof(dump->pool)) {
		memcpy(dump->pool + dump->pooled, row, MT_ROW_BYTES);
		dump->pooled += MT_ROW_BYTES;
	}
	if (!dump->wanted) {
		/* The kernel dumps a WQE that it has only begun, whose ds is still 0. */
		dump->wanted = MT_MAX(mt_wqe_ds(bytes), 1) * MT_ROW_BYTES;
		if (!mt_wqe_ds(bytes) && dump->rows == MT_ROWS_DEBUG_WQE)
			dump->broken = "a WQE starts with a row that is not its first";
	}
	if (dump->size > dump->wanted) {
		dump->size -= MT_ROW_BYTES;
		dump->candidate->marks |= MT_CANDIDATE_OVERRUN;
	} else if (mt_dump_full(dump) && !dump->rejected) {
		check_full(dump);
	}
	if (dump->rejected)
		dump->size = 0;
}

/* A group of interleaved dumps goes on until every dump in it has its rows. */
static bool wants_more(const struct mt_dump *dump)
{
	return !mt_dump_full(dump) || (dump->interleaved_count &&
				       dump->pooled < (dump->interleaved_count + 1) * MT_CQE_BYTES);
}

/* Returns how many of the run's bytes count. The offsets say where each row belongs. */
static uint32_t check_offset(struct mt_dump *dump, const struct mt_hexrun *run)
{
	const uint32_t room = MT_ROW_BYTES - dump->size % MT_ROW_BYTES;

	if (run->offset != MT_NO_OFFSET) {
		dump->has_offsets = true;
		if (run->offset != dump->size && dump->rows == MT_ROWS_BARE)
			dump->rejected = true;
		else if (run->offset != dump->size && !dump->rejected)
			dump->broken = "a row is missing, short or out of place";
		dump->row_open = !run->size;
	} else {
		dump->row_open = false;
	}
	if (!dump->has_offsets || run->size <= room || run->size % MT_ROW_BYTES == 0)
		return run->size;
	/* Among zeros it does not matter which one is too many. */
	if (!mt_all_zero(run->bytes, run->size) && !dump->rejected)
		dump->broken = "a row has more than 16 bytes, and which to drop cannot be told";
	return room;
}

uint32_t mt_dump_take(struct mt_dump *dump, const struct mt_hexrun *run, uint32_t from)
{
	const uint32_t size = from ? run->size : check_offset(dump, run);
	/*
	 * Nothing checks a WQE's last digits, and a tear can make them of another line's letters.
	 */
	const bool checked = dump->rows == MT_ROWS_ERROR_CQE || dump->rows == MT_ROWS_BARE;
	uint32_t at = from;

	if (!checked && !dump->rejected &&
	    (run->end == MT_RUN_GLUED ||
	     (mt_dump_is_debug(dump) && run->end != MT_RUN_ALONE && run->size % MT_ROW_BYTES == 0)))
		dump->broken = "a row runs into other text";
	while (at < size && !dump->broken && wants_more(dump)) {
		const uint32_t piece = MT_MIN(size - at, MT_ROW_BYTES - dump->size % MT_ROW_BYTES);

		memcpy(dump->candidate->bytes + dump->size, run->bytes + at, piece);
		dump->size += piece;
		at += piece;
		if (dump->size % MT_ROW_BYTES == 0)
			end_row(dump);
	}
	/*
	 * Stray digits after a whole error CQE do no harm, unless they share its last row's line.
	 */
	if (!dump->broken && (size - at) % MT_ROW_BYTES && (!checked || (at - from) % MT_ROW_BYTES))
		dump->broken = "a row has too many or too few words";
	return dump->broken || at == size ? run->size - from : at - from;
}

void mt_dump_interleave(struct mt_dump *later, struct mt_dump *earlier)
{
	if (earlier->interleaved_count) {
		memcpy(later->interleaved, earlier->interleaved, sizeof(later->interleaved));
		memcpy(later->pool, earlier->pool, earlier->pooled);
		later->pooled = earlier->pooled;
	} else {
		memcpy(later->pool, earlier->candidate->bytes, earlier->size);
		later->pooled = earlier->size;
	}
	/* If no stray row is found elsewhere, the dump that looked whole is kept. */
	if (mt_dump_full(earlier) && mt_is_error_row(earlier->candidate->bytes + 48))
		earlier->candidate->record.size = MT_CQE_BYTES;
	later->candidate->marks |= earlier->candidate->marks & MT_CANDIDATE_OVERRUN;
	later->interleaved_count = earlier->interleaved_count + 1;
	later->interleaved[earlier->interleaved_count] = earlier->candidate;
}

/*
 * The last row of a CQE can be recognised. The rows before such a row are certain if there are just
 * three, or if all that could be meant are zeros.
 */
static bool deal_rows(const struct mt_dump *dump, uint8_t (*cqes)[MT_CQE_BYTES])
{
	const uint8_t *waiting = dump->pool;
	uint32_t dealt = 0, spare = 0;

	for (const uint8_t *row = dump->pool; row < dump->pool + dump->pooled;
	     row += MT_ROW_BYTES) {
		if (!mt_is_error_row(row)) {
			spare++;
			continue;
		}
		if (spare < 3 || dealt > dump->interleaved_count)
			return false;
		memset(cqes[dealt], 0, MT_CQE_BYTES);
		if (spare == 3 && row - waiting == 3 * MT_ROW_BYTES)
			memcpy(cqes[dealt], waiting, 3 * MT_ROW_BYTES);
		else if (!mt_all_zero(waiting, (size_t)(row - waiting)))
			return false;
		memcpy(cqes[dealt++] + 48, row, MT_ROW_BYTES);
		waiting = row + MT_ROW_BYTES;
		spare -= 3;
	}
	return dealt == dump->interleaved_count + 1 && !spare;
}

/* Which heading a CQE belongs to is not known, so it keeps only what they all say. */
static void keep_common(struct mt_candidate *candidate, const struct mt_candidate *other)
{
	if (strcmp(candidate->host, other->host) != 0)
		memset(candidate->host, 0, sizeof(candidate->host));
	if (strcmp(candidate->device, other->device) != 0)
		memset(candidate->device, 0, sizeof(candidate->device));
	if (candidate->record.tid != other->record.tid)
		candidate->record.tid = 0;
	if (candidate->record.number != other->record.number)
		candidate->record.number = MT_NO_NUMBER;
	if (candidate->record.position != other->record.position)
		candidate->record.position = 0;
}

static void make_whole(struct mt_candidate *candidate)
{
	candidate->record.size = MT_CQE_BYTES;
	candidate->record.flags |= MT_ERROR_DUMP;
	candidate->state = MT_CANDIDATE_WHOLE;
}

void mt_dump_separate(struct mt_dump *dump, struct mt_log_backlog *backlog)
{
	static const char mixed[] = "dumps with the same prefix mixed their rows";
	uint8_t cqes[MT_INTERLEAVED_MAX + 1][MT_CQE_BYTES];
	struct mt_candidate *last = dump->candidate;
	const uint32_t count = dump->interleaved_count;
	const bool overrun = last->marks & MT_CANDIDATE_OVERRUN;

	if (count && !dump->broken && deal_rows(dump, cqes)) {
		for (uint32_t i = 0; i < count; i++)
			keep_common(last, dump->interleaved[i]);
		for (uint32_t i = 0; i < count; i++) {
			keep_common(dump->interleaved[i], last);
			memcpy(dump->interleaved[i]->bytes, cqes[i], MT_CQE_BYTES);
			make_whole(dump->interleaved[i]);
		}
		memcpy(last->bytes, cqes[count], MT_CQE_BYTES);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		if (dump->interleaved[i]->record.size && !overrun)
			make_whole(dump->interleaved[i]);
		else
			mt_backlog_damage(backlog, dump->interleaved[i],
					  overrun ? mixed :
						    "a dump lacks rows when the next begins");
	}
	if (count && !dump->broken &&
	    (overrun || (mt_dump_full(dump) && !mt_is_error_row(last->bytes + 48))))
		dump->broken = mixed;
}
