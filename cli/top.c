#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arch.h"
#include "capture/live.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "output/top/print.h"
#include "trace/reader.h"

/* A flight recorder's segments must be opened before it deletes them. */
#define STEP_NS (100 * MT_NS_PER_MS)
/* Between frames, looking for a hang may take one part in so many of the time. */
#define CHECK_SHARE 5
/* top may be started together with the job. */
#define INPUT_WAIT_NS (2 * MT_NS_PER_S)
#define INTERVAL_MIN_NS MT_NS_PER_MS
#define INTERVAL_MAX_NS (86400 * MT_NS_PER_S)

static int64_t interval_ns = MT_NS_PER_S;
static uint64_t frames_wanted;
static const char *prometheus_path;

static const struct cli_option options[] = {
	{ .name = "interval",
	  .value = "TIME",
	  .parse = cli_time,
	  .target = &interval_ns,
	  .help = "the time between frames, as 500ms or 5s [1s]" },
	{ .name = "count",
	  .value = "N",
	  .parse = cli_u64,
	  .target = &frames_wanted,
	  .min = 1,
	  .help = "end after this many frames [when the recording ends]" },
	{ .name = "json",
	  .parse = cli_flag,
	  .target = &cli_output.json,
	  .help = "print a line of JSON for each frame" },
	{ .name = "prometheus",
	  .value = "FILE",
	  .parse = cli_string,
	  .target = &prometheus_path,
	  .help = "also keep this file for node_exporter's textfile collector" },
	{ 0 },
};

struct watch {
	struct mt_live *live;
	struct mt_pass *pass;
	struct mt_analysis *top;
	const volatile sig_atomic_t *stop;
	uint64_t until_ns; /* the host time up to which records have been read */
	uint64_t check_due_ns;
	uint64_t shown_stops; /* stops_of() at the last frame */
	bool ended;
};

static void sleep_ns(uint64_t ns)
{
	poll(NULL, 0, (int)MT_DIV_UP(ns, MT_NS_PER_MS));
}

static int await_inputs(int count, char **paths, const volatile sig_atomic_t *stop,
			struct mt_error *err)
{
	const uint64_t deadline_ns = mt_clock_ns(CLOCK_MONOTONIC) + INPUT_WAIT_NS;

	for (int i = 0; i < count; i++) {
		while (access(paths[i], R_OK)) {
			if (errno != ENOENT || *stop || mt_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
				return mt_fail_errno(err, "cannot open %s", paths[i]);
			sleep_ns(STEP_NS);
		}
	}
	return 0;
}

/* The file is replaced without --force, so a slip must not cost a trace. */
static int check_prometheus_path(struct mt_error *err)
{
	struct mt_stream *stream;
	const uint8_t *head;
	struct stat info;
	ssize_t size;
	int ret;

	if (!strcmp(prometheus_path, "-"))
		return mt_fail(err, EINVAL, "--prometheus takes a file, such as mlx5trace.prom");
	if (stat(prometheus_path, &info) || !S_ISREG(info.st_mode))
		return 0;
	ret = mt_stream_open(prometheus_path, NULL, &stream, err);
	if (ret)
		return ret;
	size = mt_stream_peek(stream, MT_TRACE_SNIFF_BYTES, &head, err);
	if (size > 0 && mt_trace_sniff(head, (size_t)size))
		ret = mt_fail(err, EEXIST, "%s is a trace; give --prometheus another file",
			      prometheus_path);
	mt_stream_close(stream);
	return ret;
}

static int read_until(struct watch *watch, uint64_t until_ns, struct mt_error *err)
{
	const struct mt_record *record;
	int ret;

	watch->until_ns = until_ns;
	while (!*watch->stop && (ret = mt_live_next(watch->live, until_ns, &record, err))) {
		if (ret > 0 && record->origin->flags & MT_SNAPSHOT)
			return mt_fail(
				err, EINVAL,
				"a snapshot has no times, so there is nothing to watch; give it to 'mlx5trace explain'");
		if (ret > 0)
			ret = mt_pass_push(watch->pass, record, 1, err);
		if (ret)
			return ret;
	}
	return 0;
}

/* Reads all that every recorder must have written by now. The first time, it starts an interval. */
static int catch_up(struct watch *watch, struct mt_error *err)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_REALTIME), until_ns = now_ns - MT_LIVE_DELAY_NS;
	int ret;

	if (watch->ended) {
		watch->until_ns = until_ns;
		return 0;
	}
	ret = mt_live_refresh(watch->live, now_ns, err);
	if (!ret && !watch->until_ns) {
		ret = read_until(watch, until_ns - (uint64_t)interval_ns, err);
		mt_top_start_interval(watch->top, watch->until_ns);
	}
	if (!ret)
		ret = read_until(watch, until_ns, err);
	watch->ended = !ret && mt_live_has_ended(watch->live);
	return watch->ended ? mt_pass_finish(watch->pass, err) : ret;
}

/* A number that changes when another rank is found to have hung or died. */
static uint64_t stops_of(const struct mt_blame_result *blame)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < blame->finding_count; i++)
		if (blame->findings[i]->kind == MT_BLAME_HUNG ||
		    blame->findings[i]->kind == MT_BLAME_DIED)
			sum += mt_mix64(blame->findings[i]->origin->process + 1);
	return sum;
}

/* A new hang does not wait for the end of the interval. */
static int check_for_stops(struct watch *watch, bool *found, struct mt_error *err)
{
	const uint64_t start_ns = mt_clock_ns(CLOCK_MONOTONIC);
	uint64_t stops;
	int ret;

	if (start_ns < watch->check_due_ns)
		return 0;
	ret = mt_pass_update(watch->pass, err);
	if (ret)
		return ret;
	stops = stops_of(mt_top_blame(watch->top));
	*found = stops && stops != watch->shown_stops;
	watch->check_due_ns = start_ns + CHECK_SHARE * (mt_clock_ns(CLOCK_MONOTONIC) - start_ns);
	return 0;
}

/* Reads on until the next frame is due. */
static int pass_interval(struct watch *watch, uint64_t due_ns, struct mt_error *err)
{
	bool early = false;
	int ret = 0;

	for (bool due = false; !ret && !due && !early && !*watch->stop;) {
		const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);
		const bool had_ended = watch->ended;

		sleep_ns(MT_MIN(due_ns - MT_MIN(due_ns, now_ns), (uint64_t)STEP_NS));
		due = mt_clock_ns(CLOCK_MONOTONIC) >= due_ns;
		ret = catch_up(watch, err);
		early = watch->ended && !had_ended && !frames_wanted;
		if (!ret && !due && !watch->ended)
			ret = check_for_stops(watch, &early, err);
	}
	return ret;
}

static struct mt_screen screen_of_output(void)
{
	const char *terminal = getenv("TERM");
	struct winsize size = { 0 };

	if (!isatty(STDOUT_FILENO) || (terminal && !strcmp(terminal, "dumb")))
		return (struct mt_screen){ 0 };
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row || !size.ws_col)
		return (struct mt_screen){ 24, 80 };
	return (struct mt_screen){ size.ws_row, size.ws_col };
}

static int write_prometheus(const struct mt_top_frame *frame, struct mt_error *err)
{
	static struct mt_out out;
	struct mt_outfile file;
	int ret = mt_outfile_open(&file, prometheus_path, CLI_TEXT_MODE, true, err);

	if (ret)
		return ret;
	mt_out_init(&out, file.fd, prometheus_path);
	mt_top_print_prometheus(&out, frame);
	ret = mt_out_flush(&out, err);
	if (!ret)
		return mt_outfile_commit(&file, err);
	mt_outfile_discard(&file);
	return ret;
}

static int show_frame(struct watch *watch, struct mt_error *err)
{
	struct mt_top_frame frame;
	int ret = watch->ended ? 0 : mt_pass_update(watch->pass, err);

	if (!ret)
		ret = mt_top_frame(watch->top, watch->until_ns, &frame, err);
	if (!ret && prometheus_path)
		ret = write_prometheus(&frame, err);
	if (ret)
		return ret;
	frame.behind_ns = (int64_t)(mt_clock_ns(CLOCK_REALTIME) - frame.host_ns);
	if (cli_output.json)
		mt_top_print_json(cli_stdout(), &frame);
	else
		mt_top_print(cli_stdout(), &frame, screen_of_output());
	watch->shown_stops = stops_of(frame.blame);
	mt_top_start_interval(watch->top, watch->until_ns);
	return mt_out_flush(cli_stdout(), err);
}

static int show_frames(struct watch *watch, struct mt_error *err)
{
	int ret = catch_up(watch, err);

	for (uint64_t shown = 1; !ret && !*watch->stop; shown++) {
		const uint64_t due_ns = mt_clock_ns(CLOCK_MONOTONIC) + (uint64_t)interval_ns;

		if (watch->ended)
			ret = cli_check_selection(mt_join_notes(mt_pass_join(watch->pass)), err);
		if (!ret)
			ret = show_frame(watch, err);
		if (ret || (frames_wanted ? shown == frames_wanted : watch->ended))
			break;
		ret = pass_interval(watch, due_ns, err);
	}
	return ret;
}

static int run(int count, char **operands)
{
	const struct mt_input_options input_options = cli_input_options();
	struct watch watch = { .stop = cli_catch_stop() };
	struct mt_error err;
	int ret;

	if (interval_ns < INTERVAL_MIN_NS || interval_ns > INTERVAL_MAX_NS)
		return cli_fail("--interval takes 1ms to 24h, with its unit, as in 2s");
	ret = mt_live_new((const char *const *)operands, (size_t)count, &input_options, &watch.live,
			  &err);
	if (!ret && prometheus_path)
		ret = check_prometheus_path(&err);
	if (!ret)
		ret = await_inputs(count, operands, watch.stop, &err);
	if (!ret)
		ret = mt_pass_new(cli_join_options(), &watch.pass, &err);
	if (!ret)
		ret = mt_pass_add(watch.pass, &mt_top_analysis, NULL, &watch.top, &err);
	if (!ret)
		ret = show_frames(&watch, &err);
	mt_pass_free(watch.pass);
	mt_live_free(watch.live);
	return ret ? cli_report(&err) : cli_reading_status(CLI_DONE);
}

const struct cli_command cli_top_command = {
	.name = "top",
	.operands = "INPUT...",
	.summary = "watch a running job by rank, and name one that hangs",
	.description =
		"Follows the traces or flight recorders that record is writing, and new ones that appear "
		"in a folder. For each rank, or each QP if there is one process, it shows the last "
		"interval's rate, queue depth, latency, errors and dropped entries, and the time since it "
		"last moved. What blame finds stands above them, and a hang is shown at once.\n\n"
		"It redraws on a terminal. Otherwise it prints one table after another, or with --json "
		"a line for each. It ends with the recording, after --count frames, or on Ctrl-C, and "
		"the exit status is 0 whatever it found.",
	.examples = "mlx5trace top run/\n"
		    "mlx5trace top run/ --rank 3 --interval 200ms\n"
		    "mlx5trace top run/ --json --count 1 | jq .findings\n"
		    "mlx5trace top run/ --prometheus textfiles/mlx5trace.prom >/dev/null",
	.options = { options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
