#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/perfetto.h"
#include "cli/reading.h"
#include "output/dump.h"
#include "output/entry_text.h"
#include "output/parquet/parquet.h"
#include "output/table/writer.h"

enum format {
	FORMAT_CSV,
	FORMAT_JSONL,
	FORMAT_TEXT,
	FORMAT_DUMP,
	FORMAT_PERFETTO,
	FORMAT_PARQUET
};

static const char *const tables[] = { "cqe", "wqe", "request", "object", "event", NULL };
static const char *const formats[] = {
	"csv", "jsonl", "text", "dump", "perfetto", "parquet", NULL
};

static enum mt_table table;
static enum format format;
static const char *column_list;
static bool list_columns;

static const struct cli_option options[] = {
	{ .name = "records",
	  .letter = 'r',
	  .parse = cli_choice,
	  .target = &table,
	  .choices = tables,
	  .help = "what a row is [cqe; as text or dump, CQEs and WQEs both]" },
	{ .name = "format",
	  .parse = cli_choice,
	  .target = &format,
	  .choices = formats,
	  .help = "text is for people; dump is MLX5_DEBUG's own text; perfetto is a timeline of requests for ui.perfetto.dev; parquet is for DuckDB, pandas and the like [csv]" },
	{ .name = "columns",
	  .letter = 'c',
	  .value = "A,B,...",
	  .parse = cli_string,
	  .target = &column_list,
	  .help = "the columns of csv, jsonl and parquet; default and all stand for many" },
	{ .name = "list-columns",
	  .parse = cli_flag,
	  .target = &list_columns,
	  .help = "describe every column of these records, and exit" },
	{ NULL },
};

struct decoding {
	struct mt_out *out;
	struct mt_columns columns;
	struct mt_table_row row;
	/* The formats with columns have these two. */
	struct mt_batcher *batcher;
	struct mt_row_writer *writer;
	struct mt_parquet *parquet;
	bool all_entries;
	bool failed_postings; /* which WQEs the filter selects shows only when they retire */
	bool reads_twice;
	bool started;
	uint64_t rows, undumped;
	uint32_t tables_with_rows; /* a bit for each */
};

/* Not before there is something to say, so that unusable input prints and replaces nothing. */
static int start(struct decoding *decoding, struct mt_error *err)
{
	if (decoding->started)
		return 0;
	decoding->started = true;
	if (format == FORMAT_CSV)
		mt_csv_header(decoding->out, &decoding->columns);
	/* A Parquet file cannot be read before its end is written. */
	return cli_following() && format != FORMAT_PARQUET ? cli_out_publish(err) : 0;
}

static bool has_columns(void)
{
	return format == FORMAT_CSV || format == FORMAT_JSONL || format == FORMAT_PARQUET;
}

/* A worker that writes to a closed pipe has SIGPIPE blocked, and main() must learn of it. */
static int pass_on_closed_pipe(int ret)
{
	if (ret == -EPIPE)
		raise(SIGPIPE);
	return ret;
}

static int put_batch(struct decoding *decoding, struct mt_error *err)
{
	return pass_on_closed_pipe(mt_row_writer_add(decoding->writer, decoding->batcher, err));
}

static int wait_for_writer(struct decoding *decoding, struct mt_error *err)
{
	return decoding->writer ? pass_on_closed_pipe(mt_row_writer_wait(decoding->writer, err)) :
				  0;
}

/* Afterwards no other thread uses the output. */
static int put_last_rows(struct decoding *decoding, struct mt_error *err)
{
	const int ret = decoding->batcher && mt_batcher_rows(decoding->batcher) ?
				put_batch(decoding, err) :
				0;

	return ret ? ret : wait_for_writer(decoding, err);
}

/* Under 2>&1, a warning comes between the same two rows with any number of workers. */
static void before_message(void *arg)
{
	struct mt_error comes_again;

	wait_for_writer(arg, &comes_again);
}

static int print_without_columns(struct decoding *decoding, struct mt_error *err)
{
	const struct mt_table_row *row = &decoding->row;
	struct mt_out *out = decoding->out;

	if (format == FORMAT_DUMP) {
		decoding->undumped += !mt_dump_record(out, row->record);
	} else {
		mt_out_str(out, decoding->rows > 1 ? "\n" : "");
		if (row->entry)
			mt_entry_print(out, row->entry, 0);
		else
			mt_request_print(out, row->request);
	}
	return mt_out_check(out, err);
}

static inline int print_row(struct decoding *decoding, struct mt_error *err)
{
	const int ret = mt_likely(decoding->started) ? 0 : start(decoding, err);

	if (ret)
		return ret;
	decoding->rows++;
	if (!decoding->batcher)
		return print_without_columns(decoding, err);
	return mt_batcher_add(decoding->batcher, &decoding->row) ? put_batch(decoding, err) : 0;
}

static void note_tables(struct decoding *decoding, const struct mt_entry *entry)
{
	for (enum mt_table other = MT_TABLE_CQE; other <= MT_TABLE_EVENT; other++)
		decoding->tables_with_rows |= (uint32_t)mt_table_has(other, entry) << other;
	if (entry->role != MT_OTHER && table != MT_TABLE_REQUEST)
		decoding->tables_with_rows |= 1U << MT_TABLE_REQUEST;
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	struct decoding *decoding = arg;

	if (mt_unlikely(!decoding->rows))
		note_tables(decoding, entry);
	if (decoding->all_entries ? !mt_kind_is_entry(entry->record->kind) :
				    !mt_table_has(table, entry))
		return 0;
	if (decoding->failed_postings && entry->role == MT_POSTS)
		return 0;
	mt_row_of_entry(&decoding->row, entry);
	return print_row(decoding, err);
}

static int on_retired(void *arg, const struct mt_request *request, struct mt_error *err)
{
	struct decoding *decoding = arg;
	struct mt_entry entry;

	if (request->outcome == MT_ABORTED || (decoding->failed_postings && !request->posting))
		return 0;
	if (decoding->failed_postings) {
		mt_entry_of_request(&entry, request);
		mt_row_of_entry(&decoding->row, &entry);
	} else {
		mt_row_of_request(&decoding->row, request);
	}
	return print_row(decoding, err);
}

static int on_idle(void *arg, struct mt_error *err)
{
	struct decoding *decoding = arg;
	int ret = start(decoding, err);

	if (!ret)
		ret = put_last_rows(decoding, err);
	return ret ? ret : mt_out_flush(decoding->out, err);
}

/* For when there were no rows. NULL if all are empty. */
static const char *table_with_rows(const struct decoding *decoding)
{
	static const enum mt_table order[] = { MT_TABLE_CQE, MT_TABLE_WQE, MT_TABLE_REQUEST,
					       MT_TABLE_EVENT, MT_TABLE_OBJECT };

	for (size_t i = 0; i < MT_COUNT(order); i++)
		if (decoding->tables_with_rows >> order[i] & 1)
			return mt_table_name(order[i]);
	return NULL;
}

static void explain_result(const struct decoding *decoding, const struct mt_join_notes *notes)
{
	const bool timed_table = (format == FORMAT_CSV || format == FORMAT_PARQUET) &&
				 !column_list &&
				 (table == MT_TABLE_CQE || table == MT_TABLE_REQUEST);

	cli_join_warnings(notes);
	if (decoding->undumped)
		cli_warn(
			"left out %s entries that MLX5_DEBUG has no text for: all but CQEs and send WQEs",
			mt_show_count(decoding->undumped).text);
	if (notes->unknown_rate && timed_table && decoding->rows)
		cli_note(
			"%s is empty: give the NIC's clock rate with --clock-khz (hca_core_clock in ibv_devinfo -v)",
			table == MT_TABLE_CQE ? "time_ns" : "complete_ns");
	if (notes->simulated && decoding->rows)
		cli_note("recorded on the software device: these times are not a NIC's");
	if (decoding->rows)
		return;
	if (cli_following() && !notes->entries)
		cli_note("no CQE or WQE arrived while the input was followed");
	else if (!mt_filter_is_empty(cli_join_options()->filter))
		cli_note("nothing matches the filters");
	else if (table_with_rows(decoding))
		cli_note("no rows for --records %s; try --records %s", mt_table_name(table),
			 table_with_rows(decoding));
	else
		cli_note("no rows for --records %s, nor for any other", mt_table_name(table));
}

static bool is_stream(const char *path)
{
	struct stat status;

	return !strcmp(path, "-") ||
	       (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool needs_peers(const struct mt_columns *columns)
{
	for (size_t i = 0; i < columns->count; i++)
		if (mt_column_needs_peers(&columns->items[i]))
			return true;
	return false;
}

/* A stream may never end, so it is kept and read twice only if a peer column is named. */
static bool reads_twice(const struct mt_columns *columns, char **operands, int count)
{
	bool has_stream = false;

	for (size_t i = 0; i < columns->count; i++) {
		const struct mt_column *column = &columns->items[i];

		if (mt_column_needs_peers(column) && column_list &&
		    strstr(column_list, column->name))
			return !cli_following();
	}
	for (int i = 0; i < count; i++)
		has_stream |= is_stream(operands[i]);
	return needs_peers(columns) && !has_stream && !cli_following();
}

/* A peer's records can come after the request, or be inferred only at the end. */
static int settle_peers(struct decoding *decoding, struct mt_inputs *inputs, struct mt_pass **pass,
			struct mt_error *err)
{
	int ret = mt_pass_new(cli_join_options(), pass, err);

	if (!ret)
		ret = cli_read(inputs, *pass, err);
	if (!ret)
		decoding->row.peers = mt_pass_join(*pass);
	return ret;
}

static int start_batches(struct decoding *decoding, struct mt_error *err)
{
	struct mt_row_writer_options rows = {
		.out = decoding->out,
		.columns = &decoding->columns,
		.pool = cli_pool(),
		.syntax = format == FORMAT_JSONL ? MT_ROWS_JSONL : MT_ROWS_CSV,
	};
	int ret = mt_batcher_new(rows.columns, &decoding->batcher, err);

	decoding->row.fields_as_record = format == FORMAT_JSONL;
	if (!ret && format == FORMAT_PARQUET) {
		if (isatty(rows.out->fd))
			return mt_fail(err, EINVAL, "Parquet is not for a terminal; give -o FILE");
		ret = mt_parquet_new(rows.out, rows.columns, &decoding->parquet, err);
		rows.encode = mt_parquet_add;
		rows.encode_arg = decoding->parquet;
	}
	return ret ? ret : mt_row_writer_new(&rows, &decoding->writer, err);
}

/* Takes and returns the outcome. The rows before a failure still go to a pipe. */
static int finish_output(struct decoding *decoding, int ret, struct mt_error *err)
{
	struct mt_error second;

	if (ret)
		put_last_rows(decoding, &second);
	if (!ret)
		ret = start(decoding, err);
	if (!ret)
		ret = put_last_rows(decoding, err);
	if (!ret && cli_output.path && !cli_following())
		ret = cli_check_whole(err);
	if (!ret && decoding->parquet)
		ret = mt_parquet_finish(decoding->parquet, err);
	mt_row_writer_free(decoding->writer);
	mt_parquet_free(decoding->parquet);
	mt_batcher_free(decoding->batcher);
	return cli_out_close(ret, err);
}

static int decode(struct decoding *decoding, struct mt_inputs *inputs, struct mt_error *err)
{
	const struct mt_analysis_ops ops = {
		.entry = on_entry,
		.retired =
			table == MT_TABLE_REQUEST || decoding->failed_postings ? on_retired : NULL,
		.idle = on_idle,
	};
	struct mt_join_options join_options = *cli_join_options();
	struct mt_pass *pass = NULL, *first_pass = NULL;
	int ret = cli_out_open(inputs, &decoding->out, err);

	if (ret)
		return ret;
	/* No default column of a CQE depends on the WQEs. */
	join_options.completions_only =
		table == MT_TABLE_CQE && !decoding->all_entries && !column_list;
	join_options.without_peers = !has_columns() || !needs_peers(&decoding->columns);
	if (has_columns())
		ret = start_batches(decoding, err);
	if (!ret && decoding->reads_twice)
		ret = settle_peers(decoding, inputs, &first_pass, err);
	if (!ret)
		ret = mt_pass_new(&join_options, &pass, err);
	if (!ret)
		ret = mt_pass_add(pass, &ops, decoding, NULL, err);
	cli_before_messages(before_message, decoding);
	if (!ret)
		ret = cli_read(inputs, pass, err);
	cli_before_messages(NULL, NULL);
	ret = finish_output(decoding, ret, err);
	if (!ret)
		explain_result(decoding, mt_join_notes(mt_pass_join(pass)));
	mt_pass_free(pass);
	mt_pass_free(first_pass);
	return ret;
}

static int describe_columns(void)
{
	struct mt_columns defaults, all;
	struct mt_error err;

	if (mt_columns_choose(&defaults, table, "default", &err) ||
	    mt_columns_choose(&all, table, "all", &err))
		return cli_report(&err);
	for (size_t i = 0; i < all.count; i++)
		mt_out_printf(cli_stdout(), "%s%-22s %s\n",
			      i == defaults.count ? "\nOnly by --columns:\n" : "",
			      all.items[i].name, all.items[i].help);
	return CLI_DONE;
}

static int run(int count, char **operands)
{
	static struct decoding decoding;
	struct mt_inputs *inputs = NULL;
	struct mt_error err;
	int ret;

	if (list_columns)
		return describe_columns();
	if (!count)
		return cli_fail(
			"no input; give a trace, a log or a packet capture, or - for standard input");
	if (column_list && !has_columns())
		return cli_fail("--columns is for --format csv, jsonl and parquet");
	if (format == FORMAT_DUMP && table > MT_TABLE_WQE)
		return cli_fail("--format dump has only CQEs and WQEs, not --records %s",
				mt_table_name(table));
	decoding.all_entries = !has_columns() && !cli_given("records");
	decoding.failed_postings = (decoding.all_entries || table == MT_TABLE_WQE) &&
				   mt_filter_needs_outcome(cli_join_options()->filter);
	ret = mt_columns_choose(&decoding.columns, table, column_list, &err);
	decoding.reads_twice = !ret && reads_twice(&decoding.columns, operands, count);
	if (!ret)
		ret = cli_inputs_new(operands, count, decoding.reads_twice, &inputs, &err);
	if (!ret)
		ret = format == FORMAT_PERFETTO ? cli_write_perfetto(inputs, &err) :
						  decode(&decoding, inputs, &err);
	mt_inputs_free(inputs);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_decode_command = {
	.name = "decode",
	.operands = "INPUT...",
	.summary = "print CQEs, WQEs or requests as CSV, JSON Lines, Parquet or text",
	.description =
		"Decode the entries of traces, logs and packet captures. A request is a WQE joined to "
		"its completion; an object is anything else in a trace, such as a queue or a memory region. "
		"An event is a NAK, a retransmission or a sign of congestion in a packet capture.\n\n"
		"A field that is not valid for an entry is empty. Queue numbers, keys, addresses and "
		"syndromes are hex, other numbers decimal. Times count from the start of the trace.",
	.examples =
		"mlx5trace decode /tmp/mlx5.txt --clock-khz 1000000 > cqes.csv\n"
		"mlx5trace decode run.mlx5t --records request --columns qpn,opcode,length,latency_ns\n"
		"mlx5trace decode run/ --records request --format parquet -o requests.parquet\n"
		"mlx5trace decode run.mlx5t --format perfetto --from 2s --to 2.1s -o run.json\n"
		"dmesg | mlx5trace decode - --format text",
	.options = { options, cli_output_options, cli_follow_options, cli_reading_options },
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
