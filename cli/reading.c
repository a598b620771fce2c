#include "cli/reading.h"

#include <stdio.h>
#include <sys/resource.h>

#include "base/units.h"
#include "cli/progress.h"
#include "cli/summaries.h"
#include "output/table/table.h"
#include "trace/schema.h"

/* More than this many losses are only summed up. */
#define LOSSES_SHOWN 10

static struct mt_filter filter;
static struct mt_join_options join_options = { .filter = &filter };
static bool strict, follow;
static uint32_t workers;
static const char *muted_note;

static struct {
	uint64_t losses, entries;
	bool uncounted; /* some loss has no count */
	uint64_t skipped_files;
} damage;

static int parse_qpns(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return mt_filter_add_qpns(option->target, text, err);
}

static int parse_opcodes(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return mt_filter_add_opcodes(option->target, text, err);
}

static int parse_ranks(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return mt_filter_add_ranks(option->target, text, err);
}

static int parse_hosts(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return mt_filter_add_hosts(option->target, text, err);
}

static int parse_nics(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return mt_filter_add_nics(option->target, text, err);
}

static int parse_bound(const struct cli_option *option, const char *text, struct mt_error *err)
{
	const int ret = cli_time(option, text, err);

	*(option->target == &filter.from_ns ? &filter.has_from : &filter.has_to) = true;
	if (!ret && filter.has_from && filter.has_to && filter.from_ns > filter.to_ns)
		return mt_fail(err, EINVAL, "--from is later than --to");
	return ret;
}

static const char *const stamp_formats[] = { "auto", "cycles", "realtime", NULL };

const struct cli_option cli_reading_options[] = {
	{ .name = "qpn",
	  .value = "N,...",
	  .parse = parse_qpns,
	  .target = &filter,
	  .help = "only these QPs" },
	{ .name = "opcode",
	  .value = "NAME,...",
	  .parse = parse_opcodes,
	  .target = &filter,
	  .help = "only these operations (SEND, RDMA_WRITE, RECV...) or CQE opcodes (RESP_SEND...)" },
	{ .name = "errors",
	  .parse = cli_flag,
	  .target = &filter.errors,
	  .help = "only what failed" },
	{ .name = "run",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &filter.run,
	  .min = 1,
	  .help = "only this run, from 1, of a log that holds several" },
	{ .name = "rank",
	  .is_later = true,
	  .value = "N,...",
	  .parse = parse_ranks,
	  .target = &filter,
	  .help = "only these ranks of a job, as 3 or 0-7,12" },
	{ .name = "host",
	  .is_later = true,
	  .value = "NAME,...",
	  .parse = parse_hosts,
	  .target = &filter,
	  .help = "only these hosts; * and ? match as in a shell" },
	{ .name = "nic",
	  .is_later = true,
	  .value = "NAME,...",
	  .parse = parse_nics,
	  .target = &filter,
	  .help = "only these RDMA devices, as mlx5_0" },
	{ .name = "from",
	  .value = "TIME",
	  .parse = parse_bound,
	  .target = &filter.from_ns,
	  .help = "only from this time after the start, as 20us, 1.5ms or 2s; a bare number is ns" },
	{ .name = "to",
	  .value = "TIME",
	  .parse = parse_bound,
	  .target = &filter.to_ns,
	  .help = "only up to this time" },
	{ .name = "clock-khz",
	  .value = "N",
	  .parse = cli_u64,
	  .target = &join_options.clock_khz,
	  .min = 1,
	  .max = 1e8,
	  .help = "the NIC's clock rate: hca_core_clock in ibv_devinfo -v [the trace's]" },
	{ .name = "timestamp-format",
	  .parse = cli_choice,
	  .target = &join_options.stamp_format,
	  .choices = stamp_formats,
	  .help = "how to read a CQE's timestamp [auto]" },
	{ .name = "max-queues",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &join_options.max_queues,
	  .min = 1,
	  .help = "refuse an input with more QPs and SRQs than this [100000, and 256 for each further process]" },
	{ .name = "max-regions",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &join_options.max_regions,
	  .min = 1,
	  .help = "refuse one with more memory regions at once [250000, and 1024 for each]" },
	{ .name = "max-pending",
	  .is_later = true,
	  .value = "SIZE",
	  .parse = cli_size,
	  .target = &join_options.max_pending_bytes,
	  .min = 1,
	  .help = "the memory for requests that wait for their completions [128M, and 4M for each]" },
	{ .name = "workers",
	  .is_later = true,
	  .value = "N",
	  .parse = cli_u32,
	  .target = &workers,
	  .min = 1,
	  .max = MT_WORKERS_MAX,
	  .help = "read with up to this many threads; the result is the same [the usable cores]" },
	{ .name = "no-index",
	  .is_later = true,
	  .parse = cli_flag,
	  .target = &join_options.reads_all,
	  .help = "read every block, even those that --from, --to and --errors could skip" },
	{ .name = "strict",
	  .parse = cli_flag,
	  .target = &strict,
	  .help = "exit 2 if the input is damaged or has lost entries" },
	{ NULL },
};

const struct cli_option cli_follow_options[] = {
	{ .name = "follow",
	  .letter = 'f',
	  .parse = cli_flag,
	  .target = &follow,
	  .help = "keep reading as the input grows, as tail -F does, until Ctrl-C" },
	{ NULL },
};

struct mt_pool *cli_pool(void)
{
	if (!workers)
		workers = MT_MIN(mt_usable_cores(), MT_WORKERS_MAX);
	if (!join_options.pool)
		join_options.pool = mt_pool_new(workers);
	return join_options.pool;
}

const struct mt_join_options *cli_join_options(void)
{
	cli_pool();
	return &join_options;
}

void cli_time_receives_by_completion(void)
{
	filter.receives_by_completion = true;
}

bool cli_following(void)
{
	return follow;
}

void cli_mute_note(const char *start)
{
	muted_note = start;
}

static void print_note(void *arg, const char *input, const char *text)
{
	(void)arg;
	if (!muted_note || strncmp(text, muted_note, strlen(muted_note)) != 0)
		cli_warn("%s: %s", input, text);
}

static void print_skipped(void *arg, const char *reason, bool from_directory)
{
	(void)arg;
	damage.skipped_files += !from_directory;
	cli_warn("skipped: %s", reason);
}

static void print_loss(void *arg, const char *input, const struct mt_record *record)
{
	struct mt_loss_data loss;

	(void)arg;
	mt_record_get(record, &loss, sizeof(loss));
	if (loss.cause == MT_LOSS_WINDOW)
		return;
	if (loss.cause != MT_LOSS_FALLBACK) {
		damage.entries += loss.entries;
		damage.uncounted |= !loss.entries;
		if (damage.losses++ >= LOSSES_SHOWN)
			return;
	}
	cli_warn("%s: %s%s", input,
		 record->flags & MT_FOUND_NOW ? "" : "as it was made: ", cli_loss_text(&loss).text);
}

struct cli_loss_text cli_loss_text(const struct mt_loss_data *loss)
{
	struct cli_loss_text shown;
	const char *cause = mt_loss_name(loss->cause);

	if (loss->text[0])
		mt_copy_text(shown.text, sizeof(shown.text), loss->text);
	else
		snprintf(shown.text, sizeof(shown.text), "%s entries are missing (%s)",
			 loss->entries ? mt_show_count(loss->entries).text : "some",
			 cause ? cause : "unknown cause");
	return shown;
}

/* Files that cannot stay open are opened for each read, which is slow on a shared file system. */
void cli_allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur < limit.rlim_max) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct mt_input_options cli_input_options(void)
{
	cli_allow_many_files();
	return (struct mt_input_options){
		.follow_until = follow ? cli_catch_stop() : NULL,
		.pool = cli_pool(),
		.is_column = mt_is_column,
		.note = print_note,
		.loss = print_loss,
		.skipped = print_skipped,
		.progress = !follow && cli_progress_is_shown() ? cli_progress : NULL,
	};
}

static int new_inputs(char *const *paths, int count, bool reopen, bool needs_entries,
		      struct mt_inputs **result, struct mt_error *err)
{
	struct mt_input_options options = cli_input_options();
	struct mt_inputs *inputs = NULL;
	int ret;

	options.reopen = reopen;
	ret = mt_inputs_new((const char *const *)paths, (size_t)count, &options, &inputs, err);
	if (!ret)
		ret = mt_inputs_set_summaries_aside(inputs, err);
	if (!ret && needs_entries)
		ret = cli_refuse_summaries(inputs, &filter, err);
	if (!ret && reopen)
		cli_progress_plan(2 * mt_inputs_bytes(inputs));
	if (ret)
		mt_inputs_free(inputs);
	else
		*result = inputs;
	return ret;
}

int cli_inputs_new(char *const *paths, int count, bool reopen, struct mt_inputs **inputs,
		   struct mt_error *err)
{
	return new_inputs(paths, count, reopen, true, inputs, err);
}

int cli_inputs_with_summaries(char *const *paths, int count, struct mt_inputs **inputs,
			      struct mt_error *err)
{
	return new_inputs(paths, count, false, false, inputs, err);
}

int cli_read(struct mt_inputs *inputs, struct mt_pass *pass, struct mt_error *err)
{
	const struct mt_source_factory input = mt_inputs_factory(inputs);
	const int ret = mt_pass_read(pass, &input, NULL, err);

	return ret ? ret : cli_check_input(inputs, mt_join_notes(mt_pass_join(pass)), err);
}

int cli_analyze(struct mt_inputs *inputs, const struct mt_analysis_ops *ops, void *arg,
		struct mt_pass **pass, struct mt_analysis **analysis, struct mt_error *err)
{
	int ret = mt_pass_new(&join_options, pass, err);

	if (!ret)
		ret = mt_pass_add(*pass, ops, arg, analysis, err);
	if (!ret)
		ret = cli_read(inputs, *pass, err);
	if (!ret)
		cli_join_warnings(mt_join_notes(mt_pass_join(*pass)));
	return ret;
}

int cli_check_input(const struct mt_inputs *inputs, const struct mt_join_notes *notes,
		    struct mt_error *err)
{
	const int passed_over = cli_tell_of_summaries(inputs, &filter, err);

	if (passed_over < 0)
		return passed_over;
	damage.skipped_files += (uint64_t)passed_over;
	if (!notes->entries && !notes->objects && !follow && !notes->still_written)
		return mt_fail(err, ENODATA, "%s holds no whole record",
			       mt_inputs_count(inputs) == 1 ? mt_inputs_path(inputs, 0) :
							      "the input");
	return cli_check_selection(notes, err);
}

int cli_check_selection(const struct mt_join_notes *notes, struct mt_error *err)
{
	if (filter.run > MT_MAX(notes->runs, 1) && !follow)
		return mt_fail(err, EINVAL, "there is no run %u: the input has %u", filter.run,
			       MT_MAX(notes->runs, 1));
	if (notes->no_origin_selected && !follow)
		return mt_fail(
			err, EINVAL,
			"nothing in the input is of that --rank, --host or --nic; 'mlx5trace decode --columns rank,host,device' shows what it has");
	if (notes->untimed)
		return mt_fail(
			err, EINVAL, "--from and --to need times, and the input has none%s",
			notes->unknown_rate ? " until --clock-khz gives the NIC's clock rate" : "");
	return 0;
}

void cli_join_warnings(const struct mt_join_notes *notes)
{
	if (notes->still_written && !follow)
		cli_note("the recording is still running; this is what it holds so far");
	if (notes->snapshot)
		cli_note("this is a snapshot: only the last entries of each ring, with no times");
	if (notes->runs > 1 && !filter.run)
		cli_note("the input holds %u runs; --run N chooses one", notes->runs);
	if (notes->compressed_cqes)
		cli_warn(
			"%s compressed CQE%s could not be expanded: the completions inside are missing",
			mt_show_count(notes->compressed_cqes).text,
			mt_plural(notes->compressed_cqes));
	if (notes->page_faults)
		cli_note(
			"%s receive%s met a page fault (on-demand paging), which is no error: the peer sends again",
			mt_show_count(notes->page_faults).text, mt_plural(notes->page_faults));
	if (notes->aborted_wqes)
		cli_note("%s WQE%s of the log had been aborted, and so never sent",
			 mt_show_count(notes->aborted_wqes).text, mt_plural(notes->aborted_wqes));
	if (notes->evicted_requests)
		cli_warn("too many requests were pending at once (the limit is %s of them): "
			 "%s were not joined to their completions; --max-pending raises that limit",
			 mt_show_bytes((double)notes->pending_limit_bytes).text,
			 mt_show_count(notes->evicted_requests).text);
	if (notes->connections_cut)
		cli_warn(
			"the input has too many connections, so the peers of the later ones are unknown; --max-queues raises that limit");
	if (notes->unmatched_flows)
		cli_warn(
			"the capture has packets of %s recorded QP%s from outside that QP's life. If both "
			"are of one run, their clocks disagree and requests are counted twice: "
			"shift the capture with 'editcap -t SECONDS'",
			mt_show_count(notes->unmatched_flows).text,
			mt_plural(notes->unmatched_flows));
	if (notes->guessed_realtime)
		cli_note("the timestamps look like dates, and were read as real time; "
			 "--timestamp-format cycles says otherwise");
}

int cli_check_whole(struct mt_error *err)
{
	if (strict && (damage.losses || damage.skipped_files))
		return mt_fail(err, EBADMSG, "the input is not whole (--strict)");
	return 0;
}

int cli_reading_status(int status)
{
	struct mt_error err;

	if (damage.losses > 1 && damage.entries)
		cli_warn("%s%s entries are missing, in %s places",
			 damage.uncounted ? "at least " : "", mt_show_count(damage.entries).text,
			 mt_show_count(damage.losses).text);
	else if (damage.losses > LOSSES_SHOWN)
		cli_warn("entries are missing in %s places", mt_show_count(damage.losses).text);
	return status != CLI_FAILED && cli_check_whole(&err) ? cli_report(&err) : status;
}
