#include "cli/record.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/collector/child.h"
#include "capture/collector/debug_file.h"
#include "capture/collector/recorder.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/preload.h"
#include "decode/failed_call.h"

#define DEFAULT_OUTPUT "mlx5trace.mlx5t"
#define DEFAULT_RANK_OUTPUT "mlx5trace-%h-%r.mlx5t"

enum source_choice {
	CHOSE_AUTO,
	CHOSE_RINGS,
	CHOSE_DEBUG_LOG,
	CHOSE_VERBS
};

static void warn(const char *text)
{
	cli_warn("%s", text);
}

/* Nobody means a window of nanoseconds, so here a bare number is seconds. */
static int parse_seconds(const struct cli_option *option, const char *text, struct mt_error *err)
{
	char with_unit[64];
	double bare;

	snprintf(with_unit, sizeof(with_unit), "%ss", text);
	return cli_time(option, mt_parse_double(text, &bare) ? with_unit : text, err);
}

static enum source_choice source_choice;
static char *lib_dir;
static bool quiet;
static bool own_command; /* it says itself why it failed */
static struct mt_record_options settings = {
	.grace_ns = MT_GRACE_NS_DEFAULT,
	.cpu = MT_ANY_CPU,
	.warn = warn,
};

static const struct cli_option options[] = {
	{ .name = "source",
	  .parse = cli_choice,
	  .target = &source_choice,
	  .help = "where entries come from [auto: rings, unless --lib-dir has a debug build]",
	  .choices = (const char *const[]){ "auto", "rings", "debug-log", "verbs", NULL } },
	{ .name = "lib-dir",
	  .value = "DIR",
	  .parse = cli_string,
	  .target = &lib_dir,
	  .help = "run the command on the rdma-core libraries in DIR" },
	{ .name = "keep-payload",
	  .parse = cli_flag,
	  .target = &settings.keep_payload,
	  .help = "keep inline data and scatter-to-CQE bytes, which are zeroed otherwise" },
	{ .name = "last",
	  .value = "SIZE",
	  .parse = cli_size,
	  .target = &settings.last_bytes,
	  .help = "keep only about SIZE of the newest entries on disk; OUT becomes a directory",
	  .min = MT_LAST_BYTES_MIN },
	{ .name = "delay",
	  .value = "TIME",
	  .parse = parse_seconds,
	  .target = &settings.delay_ns,
	  .help = "leave out the entries of the first TIME, as 30s or 500ms" },
	{ .name = "duration",
	  .value = "TIME",
	  .parse = parse_seconds,
	  .target = &settings.duration_ns,
	  .help = "keep entries for TIME only; the command runs on",
	  .min = 1 },
	{ .name = "grace",
	  .is_later = true,
	  .value = "TIME",
	  .parse = parse_seconds,
	  .target = &settings.grace_ns,
	  .help = "go on recording what the command left running for at most TIME [2s]" },
	{ .name = "lossless",
	  .parse = cli_flag,
	  .target = &settings.lossless,
	  .help = "make the program wait when a buffer is full, instead of dropping entries" },
	{ .name = "buffer",
	  .value = "SIZE",
	  .parse = cli_size,
	  .target = &settings.buffer_bytes,
	  .help = "the most that one thread may have waiting for the collector [256M]",
	  .min = MT_BUFFER_BYTES_MIN,
	  .max = MT_BUFFER_BYTES_MAX },
	{ .name = "collector-cpu",
	  .value = "N",
	  .parse = cli_u32,
	  .target = &settings.cpu,
	  .help = "run the collector on this CPU [any that the command may use]",
	  .max = CPU_SETSIZE - 1 },
	{ .name = "quiet",
	  .letter = 'q',
	  .parse = cli_flag,
	  .target = &quiet,
	  .help = "print only warnings and errors" },
	{ NULL },
};

static int choose_source(struct mt_error *err)
{
	bool is_debug = false;
	const int ret = lib_dir ? cli_use_lib_dir(lib_dir, &is_debug, err) : 0;

	if (source_choice == CHOSE_DEBUG_LOG || (source_choice == CHOSE_AUTO && is_debug))
		settings.source = MT_FROM_DEBUG_LOG;
	else
		settings.source = source_choice == CHOSE_VERBS ? MT_FROM_VERBS : MT_FROM_RINGS;
	if (!ret && lib_dir && !is_debug && settings.source == MT_FROM_DEBUG_LOG)
		cli_warn(
			"the libmlx5 in %s was built without MLX5_DEBUG, so it prints only error CQEs",
			lib_dir);
	return ret;
}

static void warn_of_queues(const struct mt_record_summary *summary, enum mt_loss cause)
{
	const uint64_t count = summary->losses[cause];

	if (count > 1)
		cli_warn("%s; and %s more like it, listed by 'mlx5trace decode --records object'",
			 summary->first_loss[cause], mt_show_count(count - 1).text);
	else if (count)
		cli_warn("%s", summary->first_loss[cause]);
}

static void warn_of_gaps(const struct mt_record_summary *summary)
{
	for (enum mt_loss cause = MT_LOSS_NOT_SEEN; cause < MT_LOSS_COUNT; cause++)
		if (cause != MT_LOSS_WINDOW)
			warn_of_queues(summary, cause);
	/* Once the trace cannot be written, nothing is collected any more. */
	if (summary->write_failed)
		return;
	if (summary->unplaced_entries)
		cli_warn(
			"%llu entries were dropped by threads that got no buffer; see 'ulimit -v', 'ulimit -l' and 'ipcs -l', or lower --buffer",
			(unsigned long long)summary->unplaced_entries);
	if (summary->dropped_entries > summary->unplaced_entries)
		cli_warn(
			"%llu entries were dropped, and the trace says where; give --lossless, a larger --buffer, or the collector a free core with --collector-cpu",
			(unsigned long long)(summary->dropped_entries - summary->unplaced_entries));
	if (!summary->dropped_entries)
		warn_of_queues(summary, MT_LOSS_DROPPED);
	if (summary->left_running)
		cli_warn(
			"the command left %u recorded process%s running; the trace ends here, unless you give a longer --grace",
			summary->left_running, summary->left_running == 1 ? "" : "es");
	else if (summary->left_behind[0] && summary->processes)
		cli_warn(
			"the command left %s running, which is not recorded from here on; --grace waits longer",
			summary->left_behind);
	if (settings.source == MT_FROM_DEBUG_LOG && summary->entries && summary->provider[0] &&
	    !lib_dir && !mt_is_debug_library(summary->provider))
		cli_warn(
			"%s was built without MLX5_DEBUG, so the trace has only error CQEs; --source rings records everything",
			summary->provider);
}

/* Sets why, and returns true, unless there is something in the trace for the user. */
static bool is_empty(const struct mt_record_summary *summary, const char *name,
		     struct mt_error *why)
{
	const char *obstacle = mt_program_obstacle(name);

	if (summary->entries)
		return false;
	if (summary->write_failed)
		mt_error_set(why, "the trace could not be written");
	else if (summary->seen_entries)
		mt_error_set(why, "all %s entries lay outside the window of --delay and --duration",
			     mt_show_count(summary->seen_entries).text);
	else if (summary->losses[MT_LOSS_NOT_SEEN])
		mt_error_set(why, "the program's queues were not seen");
	else if (summary->losses[MT_LOSS_DROPPED])
		mt_error_set(why, "every entry was dropped");
	else if (summary->kept)
		return false;
	else if (!summary->resources && summary->left_behind[0])
		mt_error_set(
			why,
			"the command ended, and left %s running, which made no queue within the grace time of %s. Put 'mlx5trace record' directly before that program, or give a longer --grace",
			summary->left_behind, mt_show_ns((double)settings.grace_ns).text);
	else if (!summary->processes && obstacle)
		mt_error_set(why, "%s %s, so it does not load the recorder's library", name,
			     obstacle);
	else if (!summary->processes && summary->wait_status)
		mt_error_set(why, "no device was opened");
	else if (!summary->processes)
		mt_error_set(
			why,
			"no device was opened. If one was, its process lost LD_PRELOAD or %s, as under sudo, ssh, a container or another recorder: put 'mlx5trace record' directly before the program. 'mlx5trace doctor' checks this machine, and --sim needs no NIC",
			MT_SESSION_VARIABLE);
	else if (settings.source == MT_FROM_DEBUG_LOG && summary->provider[0] &&
		 !mt_is_debug_library(summary->provider))
		mt_error_set(
			why,
			"%s was built without MLX5_DEBUG, so it prints only error CQEs. Use --source rings, or give --lib-dir a debug build",
			summary->provider);
	else if (settings.source == MT_FROM_DEBUG_LOG)
		mt_error_set(
			why,
			"the program made no queue, and printed no entry as a library built with MLX5_DEBUG does");
	else
		mt_error_set(why, "the program opened a device, but made no queue or region");
	return true;
}

/* Libraries probe for features, so a failed call that the program got past is only a note. */
static void tell_failed_calls(const struct mt_record_summary *summary)
{
	const bool went_on = summary->seen_entries > summary->entries_before_failed_call;
	const bool went_well = went_on || (summary->entries && !summary->wait_status);
	char others[80] = "";

	if (!summary->failed_calls || (went_well && (quiet || own_command)))
		return;
	if (summary->failed_calls > 1)
		snprintf(others, sizeof(others), ", the last of %s verbs calls that failed",
			 mt_show_count(summary->failed_calls).text);
	(went_well ? cli_note : cli_warn)(
		"%s%s; %s", mt_failed_call_text(&summary->last_failed_call).text, others,
		went_on ? "the program went on" : "'mlx5trace explain' says more");
}

static void tell_result(const struct mt_record_summary *summary)
{
	tell_failed_calls(summary);
	if (!summary->entries && (summary->failed_calls || summary->wait_status))
		cli_warn("the program posted and polled nothing; %s has its set-up only",
			 summary->path);
	else if (!summary->entries)
		cli_warn(
			"the program posted and polled nothing, like the passive side of a read or write test; %s has its queues and regions only",
			summary->path);
	else if (!quiet)
		cli_note("recorded %s entr%s%s%s in %s (%s)%s",
			 mt_show_count(summary->entries).text, summary->entries == 1 ? "y" : "ies",
			 summary->verbs_entries == summary->seen_entries ? " from verbs calls" : "",
			 summary->simulated ? " of the software device" : "", summary->path,
			 mt_show_bytes((double)summary->bytes).text,
			 summary->write_failed ? ", which is cut short" : "");
}

static void tell_signal(const char *name, const char *how, int number)
{
	const char *abbreviation = NULL;

#if __GLIBC_PREREQ(2, 32)
	abbreviation = sigabbrev_np(number);
#endif
	if (abbreviation)
		cli_warn("%s %s signal %d (SIG%s, %s)", name, how, number, abbreviation,
			 strsignal(number));
	else
		cli_warn("%s %s signal %d (%s)", name, how, number, strsignal(number));
}

static int report(const struct mt_record_summary *summary, const char *name)
{
	const int ended = summary->wait_status;
	const int status = WIFSIGNALED(ended) ? 128 + WTERMSIG(ended) : WEXITSTATUS(ended);
	struct mt_error why;

	if (own_command && status == 128 + SIGPIPE)
		return status;
	if (WIFSIGNALED(ended))
		tell_signal(name, "was ended by", WTERMSIG(ended));
	else if (summary->vanished && status > 128 && status < 128 + NSIG)
		tell_signal(name, "reports that a process was ended by", status - 128);
	warn_of_gaps(summary);
	if (!is_empty(summary, name, &why)) {
		tell_result(summary);
		return status;
	}
	if (status && own_command)
		return status;
	/* A rank that failed would end the whole job. */
	if (!status && mt_job_rank() < 0)
		return cli_fail("nothing was captured: %s", why.text);
	cli_warn("nothing was captured: %s", why.text);
	return status;
}

/* Or the trace could get the number of standard error. The command still finds them closed. */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static int record(char *const *argv)
{
	static struct mt_record_summary summary;
	const char *obstacle = mt_program_obstacle(argv[0]);
	struct mt_error err;

	fill_closed_streams();
	if (!cli_given("buffer"))
		settings.buffer_bytes = mt_default_buffer_bytes();
	settings.replace = cli_output.force;
	settings.output = cli_output.path   ? cli_output.path :
			  mt_job_rank() < 0 ? DEFAULT_OUTPUT :
					      DEFAULT_RANK_OUTPUT;
	if (!strcmp(settings.output, "-") && isatty(STDOUT_FILENO))
		return cli_fail("a trace is not for a terminal; give -o a file, or redirect it");
	if (cli_preload(CLI_LIBRARY_SHIM, &err))
		return cli_report(&err);
	if (obstacle && settings.source != MT_FROM_DEBUG_LOG)
		cli_warn("%s %s, so its own queues cannot be recorded", argv[0], obstacle);
	if (mt_record_command(&settings, argv, &summary, &err)) {
		cli_report(&err);
		return summary.wait_status ? WEXITSTATUS(summary.wait_status) : CLI_FAILED;
	}

	const int status = report(&summary, argv[0]);

	/* A shell leaves a loop only if the signal itself ended what it was waiting for. */
	if (summary.interrupted && status == 128 + SIGINT)
		cli_end_by_signal(SIGINT);
	if (own_command && status == 128 + SIGPIPE)
		cli_end_by_signal(SIGPIPE);
	return status;
}

int cli_record_losslessly(char *const *argv, const char *replay_mode)
{
	settings.replay_mode = replay_mode;
	settings.lossless = true;
	settings.ends_with_recorder = true;
	own_command = true;
	return record(argv);
}

static int run(int count, char **operands)
{
	struct mt_error err;

	(void)count;
	if (cli_apply_sim(&err) || choose_source(&err))
		return cli_report(&err);
	return record(operands);
}

const struct cli_command cli_record_command = {
	.name = "record",
	.operands = "[-o OUT] -- COMMAND...",
	.summary = "run a program and record its WQEs, CQEs, queues and regions",
	.description =
		"Runs COMMAND, unmodified and on the libraries that are installed, and copies every WQE that it posts and every CQE that it polls into a trace. Its threads and child processes are recorded too. On a provider other than mlx5, the records are made from the verbs calls.\n\n"
		"OUT is " DEFAULT_OUTPUT
		" unless it is given. It may hold %h (the host), %p (the command's pid) and %r (the rank), or be a directory, so that each rank of a job gets a file of its own.\n\n"
		"With --last, the entries that led up to the first error CQE are kept from rotation, as are those before a SIGUSR1 to mlx5trace. Other signals reach the command once, whether they are sent to mlx5trace, to its process group or to every process.\n\n"
		"The exit status is the command's, or 128 plus the signal that ended it. It is 2 if the command succeeded and nothing was captured, except in a rank of a job.",
	.examples = "mlx5trace record -o bw.mlx5t -- ib_write_bw server\n"
		    "mlx5trace record --sim -o server.mlx5t -- ibv_rc_pingpong\n"
		    "mlx5trace record --last 256M -o flight -- python train.py\n"
		    "mpirun -n 8 mlx5trace record -o run/%h-%r.mlx5t -- ./app",
	.options = { cli_output_options, options, cli_sim_options, cli_link_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.runs_program = true,
	.run = run,
};
