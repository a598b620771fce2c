#include "capture/log/line_formats.h"

#include "base/util.h"

/* How much of a form must be there for a line to count as wrapped within it. */
#define WRAPPED_CHARS_MIN 2

#define WORDS MT_LINE_FORMAT_WORDS
#define KERNEL (MT_LINE_FORMAT_FUNCTION_LEAD | MT_LINE_FORMAT_IB_LEAD)

/* Of two forms that start at the same place the first wins. */
/* clang-format off */
static const struct mt_line_format forms[] = {
	/* libmlx5 */
	{ .pattern = "dump cqe for cqn {cqn:x}:",
	  .rows = MT_ROWS_DEBUG_CQE, .flags = MT_LINE_FORMAT_FUNCTION_LEAD | MT_LINE_FORMAT_LIBMLX5 },
	{ .pattern = "dump wqe at 0x{address:x}",
	  .rows = MT_ROWS_DEBUG_WQE, .flags = MT_LINE_FORMAT_LIBMLX5 },
	{ .pattern = "mlx5: {host:s}: got completion with error",
	  .rows = MT_ROWS_ERROR_CQE, .flags = MT_LINE_FORMAT_LIBMLX5 | MT_LINE_FORMAT_ECHO },
	{ .pattern = "mlx5:*: got completion with error",
	  .rows = MT_ROWS_ERROR_CQE, .flags = MT_LINE_FORMAT_LIBMLX5 | MT_LINE_FORMAT_ECHO,
	  .hint = "mlx5: {host:s}: got" },

	/* Linux: mlx5_ib */
	{ .pattern = "(pid {tid}): dump error cqe", .rows = MT_ROWS_ERROR_CQE, .flags = KERNEL },
	{ .pattern = "dump error cqe", .rows = MT_ROWS_ERROR_CQE },
	{ .pattern = "(pid {tid}): WC error: {status},",
	  .rows = MT_ROWS_ERROR_CQE, .flags = KERNEL | WORDS },
	{ .pattern = "WC error: {status}, message", .rows = MT_ROWS_ERROR_CQE, .flags = WORDS },
	{ .pattern = "dump wqe at {address:p}", .rows = MT_ROWS_WQE },
	{ .pattern = "dump WQE index {}:", .rows = MT_ROWS_WQE },

	/* Linux: mlx5e */
	{ .pattern = "Error cqe on cqn {cqn:x}, ci {:x},*n {qpn:x},*syndrome {syndrome:x}, "
		     "vendor syndrome {vendor:x}",
	  .rows = MT_ROWS_ERROR_CQE, .flags = MT_LINE_FORMAT_NETDEV_LEAD | WORDS },
	{ .pattern = "WQE DUMP: WQ size {}*len: {bytes}", .rows = MT_ROWS_ETHERNET_WQE },

	/* DPDK */
	{ .pattern = "MLX5 Error CQE: at [{:s}], len={bytes}", .rows = MT_ROWS_ERROR_CQE },
	{ .pattern = "MLX5 CQE: at [{:s}], len={bytes}", .rows = MT_ROWS_ANY_CQE },
	{ .pattern = "MLX5 Error {:w}: at [{:s}], len={}",
	  .foreign = "DPDK's dump of a whole ring", .rows = MT_ROWS_FOREIGN },
	{ .pattern = "MLX5 TXQ: at [{:s}], len={}",
	  .foreign = "DPDK's dump of its own state", .rows = MT_ROWS_FOREIGN },

	/* Other drivers */
	{ .pattern = ": got completion with error:",
	  .foreign = "another driver's dump: its heading lacks \"mlx5:\"", .rows = MT_ROWS_FOREIGN },
	{ .pattern = "local QP operation err (QPN {:x},",
	  .foreign = "the dump of an mlx4 or mthca driver", .rows = MT_ROWS_FOREIGN },
	{ .pattern = "CQE contents {:x}",
	  .foreign = "the dump of an mlx4 or mthca driver", .rows = MT_ROWS_FOREIGN },
};
/* clang-format on */

_Static_assert(MT_COUNT(forms) <= 64, "the index has a bit for each form");

void mt_line_format_index_init(struct mt_line_format_index *index)
{
	memset(index, 0, sizeof(*index));
	for (size_t i = 0; i < MT_COUNT(forms); i++) {
		const char *pattern = forms[i].pattern;

		for (uint32_t c = 0; c < 256; c++) {
			const char lower = mt_lower((char)c);

			if (lower == mt_lower(pattern[0]))
				index->first[c] |= UINT64_C(1) << i;
			if (pattern[1] == '{' ? mt_is_digit(lower) : lower == mt_lower(pattern[1]))
				index->second[c] |= UINT64_C(1) << i;
		}
	}
}

/* A line that was cut within a hex number may have a heading glued on that starts with a "d". */
static void give_back_heading(struct mt_substring *match, const char *end)
{
	match->end -= mt_substring_starts((struct mt_substring){ match->end - 1, end }, "dump ");
}

enum mt_matched mt_statement_find(const struct mt_line_format_index *index,
				  struct mt_substring text, struct mt_statement *statement)
{
	enum mt_matched best = MT_NO_MATCH;

	for (; mt_substring_size(text) >= WRAPPED_CHARS_MIN; text.at++) {
		uint64_t possible =
			index->first[(uint8_t)text.at[0]] & index->second[(uint8_t)text.at[1]];

		for (; possible; possible &= possible - 1) {
			const struct mt_line_format *form = &forms[__builtin_ctzll(possible)];
			const enum mt_matched matched =
				mt_pattern_match(form->pattern, text, &statement->match);

			if (matched == MT_MATCH) {
				statement->form = form;
				give_back_heading(&statement->match.span, text.end);
				return matched;
			}
			best = MT_MAX(best, matched);
		}
	}
	return best;
}

static bool is_separator(char c)
{
	return c == ':' || c == ' ';
}

/* Takes the last word off the text, if a colon follows it. */
static struct mt_substring pop_field(struct mt_substring *text)
{
	const char *const end = mt_skip_back(text->at, text->end, is_separator);
	const char *const at = mt_skip_back(text->at, end, mt_is_name);

	if (at == end || end == text->end || *end != ':')
		return (struct mt_substring){ end, end };
	text->end = at;
	return (struct mt_substring){ at, end };
}

static void pop_function_lead(struct mt_statement *statement)
{
	struct mt_substring rest = statement->prefix;
	const struct mt_substring line = pop_field(&rest);
	const char *function, *word;

	if (!mt_substring_size(line) || !mt_is_digit(*line.at) || rest.end == rest.at ||
	    rest.end[-1] != ':')
		return;
	/* What a torn line left before the function's name is not part of it. */
	function = mt_substring_find(pop_field(&rest), "mlx5_");
	statement->prefix.end = function ? function : rest.end;
	if (!(statement->form->flags & MT_LINE_FORMAT_IB_LEAD))
		return;
	statement->device = pop_field(&statement->prefix);
	word = mt_substring_find(statement->prefix, "infiniband ");
	if (word)
		statement->prefix.end = word;
}

static void pop_netdev_lead(struct mt_statement *statement)
{
	const char *const lead = mt_substring_find(statement->prefix, "mlx5_core ");
	struct mt_substring rest = { lead, statement->prefix.end };
	const char *end;

	if (!lead) {
		/* The start of the lead may have been wrapped away or trimmed. */
		struct mt_substring before = statement->prefix;
		const struct mt_substring word = pop_field(&before);

		if (mt_substring_starts(word, "e") || mt_substring_starts(word, "ib")) {
			statement->device = word;
			statement->prefix = before;
		}
		return;
	}
	statement->prefix.end = lead;
	/* The last word is the interface, or the PCI address if there is none. */
	end = mt_skip_back(rest.at, rest.end, is_separator);
	for (rest.end = end; rest.end > rest.at && rest.end[-1] != ' ';)
		rest.end--;
	statement->device = (struct mt_substring){ rest.end, end };
}

void mt_statement_complete(struct mt_statement *statement, struct mt_substring text)
{
	const struct mt_line_format *form = statement->form;

	statement->text = text;
	statement->prefix = (struct mt_substring){ text.at, statement->match.span.at };
	statement->device = (struct mt_substring){ text.at, text.at };
	if (form->flags & MT_LINE_FORMAT_FUNCTION_LEAD)
		pop_function_lead(statement);
	if (form->flags & MT_LINE_FORMAT_NETDEV_LEAD)
		pop_netdev_lead(statement);
	/* What follows the form is likelier to be about it than what is before. */
	if (form->hint &&
	    !mt_pattern_search(form->hint,
			       (struct mt_substring){ statement->match.span.at, text.end },
			       &statement->match))
		mt_pattern_search(form->hint, text, &statement->match);
}
