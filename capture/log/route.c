#include "capture/log/route.h"

/* How far the number of a line may be from that of the row before. */
#define COUNTER_STEP_MAX 1000

static bool is_whole_row(const struct mt_hexrun *run)
{
	return run->offset != MT_NO_OFFSET || run->size % MT_ROW_BYTES == 0;
}

/* Whether the run has the shape of what the dump needs next. */
static bool fits(const struct mt_dump *dump, const struct mt_hexrun *run)
{
	if (dump->has_rows && dump->words != run->words)
		return false;
	if (run->offset != MT_NO_OFFSET)
		return true;
	if (dump->has_offsets && !mt_dump_mid_row(dump))
		return false;
	if (is_whole_row(run) || (dump->size + run->size) % MT_ROW_BYTES == 0)
		return true;
	/* Less than a row is a wrapped one if the line ends there, and otherwise just a number. */
	if (mt_dump_full(dump) && !dump->interleaved_count)
		return false;
	if (run->size > MT_ROW_BYTES)
		return true;
	return run->end == MT_RUN_ALONE && (run->words || mt_dump_mid_row(dump));
}

static bool takes_foreign_rows(const struct mt_dump *dump, const struct mt_hexrun *run,
			       const struct mt_prefix *prefix)
{
	if (dump->rows != MT_ROWS_ERROR_CQE && dump->rows != MT_ROWS_ETHERNET_WQE)
		return false;
	if (mt_dump_full(dump) || mt_dump_mid_row(dump) ||
	    mt_prefix_conflict(&dump->prefix, prefix))
		return false;
	if (run->offset != MT_NO_OFFSET)
		return run->offset == dump->size;
	/* Bytes with no offset are rather the code in an oops, or NCCL's list of ranks. */
	return run->words && run->size == MT_ROW_BYTES && dump->foreign_row_at == MT_NO_FOREIGN_ROW;
}

/* The line before a heading may be any other that ends in a word of hex, and may come again. */
static bool has_wrapped_prefix(const struct mt_dump *dump, const struct mt_prefix *prefix)
{
	const char *const at = strstr(dump->wide_label.text, prefix->label.text);

	return at && strspn(at + strlen(prefix->label.text), "0123456789abcdefABCDEF") != 8;
}

static enum mt_prefix_match relation(const struct mt_dump *dump, const struct mt_hexrun *run,
				     const struct mt_prefix *prefix)
{
	if (!fits(dump, run))
		return MT_UNRELATED;
	if (mt_label_equal(&prefix->label, &dump->prefix.label) ||
	    (dump->has_rows && mt_label_equal(&prefix->label, &dump->row_label)))
		return MT_SAME_LABEL;
	if (prefix->shape == dump->prefix.shape && prefix->counter > dump->counter &&
	    prefix->counter - dump->counter <= COUNTER_STEP_MAX && !mt_dump_full(dump) &&
	    prefix->rank == MT_NO_RANK && prefix->pid == dump->prefix.pid)
		return MT_COUNTED;
	if (mt_prefix_conflict(&dump->prefix, prefix))
		return MT_UNRELATED;
	if (mt_label_within(&prefix->label, &dump->prefix.label) ||
	    has_wrapped_prefix(dump, prefix) ||
	    (dump->has_rows && mt_label_within(&prefix->label, &dump->row_label)))
		return mt_dump_full(dump) ? MT_UNRELATED : MT_WITHIN;
	return takes_foreign_rows(dump, run, prefix) ? MT_OTHER_PREFIX : MT_UNRELATED;
}

static bool is_likelier(const struct mt_dump *dump, const struct mt_dump *than)
{
	if (!dump->form != !than->form)
		return dump->form;
	return dump->heard_line > than->heard_line;
}

enum mt_prefix_match mt_route_run(struct mt_dump *const *dumps, size_t count,
				  const struct mt_hexrun *run, const struct mt_prefix *prefix,
				  size_t *nth)
{
	enum mt_prefix_match best = MT_UNRELATED;
	bool contested = false;

	for (size_t i = count; i--;) {
		const enum mt_prefix_match found = relation(dumps[i], run, prefix);

		/* The rest of a wrapped row has no prefix, and follows its start at once. */
		if (found == MT_SAME_LABEL &&
		    !(mt_label_empty(&prefix->label) && !is_whole_row(run))) {
			*nth = i;
			return found;
		}
		if (found && found == best) {
			contested |= found == MT_OTHER_PREFIX ||
				     mt_prefix_conflict(&dumps[i]->prefix, &dumps[*nth]->prefix);
			if (is_likelier(dumps[i], dumps[*nth]))
				*nth = i;
		} else if (found > best) {
			best = found;
			contested = false;
			*nth = i;
		}
	}
	return contested && !mt_dump_mid_row(dumps[*nth]) ? MT_UNRELATED : best;
}

bool mt_route_same_writer(const struct mt_dump *dump, const struct mt_prefix *prefix)
{
	if (mt_label_equal(&dump->prefix.label, &prefix->label))
		return true;
	if (mt_prefix_conflict(&dump->prefix, prefix))
		return false;
	if (dump->labels_vary)
		return dump->prefix.shape == prefix->shape;
	return dump->has_rows && mt_label_within(&dump->row_label, &prefix->label) &&
	       mt_prefix_identifies(&dump->prefix) >= mt_prefix_identifies(prefix);
}
