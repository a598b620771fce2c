#include "output/dump.h"

#include <inttypes.h>

#include "base/digits.h"
#include "base/escape.h"
#include "hw/cqe.h"
#include "trace/origin.h"

#define ROW_BYTES 16

void mt_dump_row(struct mt_out *out, const uint8_t *bytes)
{
	char *at = mt_out_room(out, 2 * MT_DIGITS_MAX);

	for (size_t word = 0; word < ROW_BYTES; word += 4) {
		at = mt_put_hex_word(at, mt_be32(bytes + word));
		*at++ = ' ';
	}
	mt_out_to(out, at - 1);
}

static void dump_rows(struct mt_out *out, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += ROW_BYTES) {
		mt_dump_row(out, bytes + at);
		mt_out_char(out, '\n');
	}
}

static void dump_cqe(struct mt_out *out, const struct mt_record *record)
{
	const uint8_t *cqe = mt_cqe_half(record->data, record->size);

	if (record->number != MT_NO_NUMBER) {
		mt_out_printf(out, "mlx5_get_next_cqe:0: dump cqe for cqn 0x%x:\n", record->number);
		dump_rows(out, cqe, MT_CQE_BYTES);
		if (!(record->flags & MT_PRINTED_TWICE))
			return;
	}
	if (mt_cqe_is_error(cqe)) {
		mt_out_str(out, "mlx5: ");
		mt_out_text(out, record->origin->host);
		mt_out_str(out, ": got completion with error:");
	}
	mt_out_char(out, '\n');
	dump_rows(out, cqe, MT_CQE_BYTES);
}

bool mt_dump_record(struct mt_out *out, const struct mt_record *record)
{
	if (record->kind == MT_CQE) {
		dump_cqe(out, record);
	} else if (record->kind == MT_SEND_WQE) {
		mt_out_printf(out, "dump wqe at 0x%" PRIx64 "\n", record->position);
		dump_rows(out, record->data, record->size);
	}
	return record->kind == MT_CQE || record->kind == MT_SEND_WQE;
}
