#include "capture/collector/recorder.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/collector/child.h"
#include "capture/collector/debug_file.h"
#include "capture/collector/naming.h"
#include "capture/collector/relay.h"

#define BUSY_NAP_NS MT_NS_PER_MS
#define IDLE_NAP_NS (8 * MT_NS_PER_MS)
#define DEBUG_MASK 0x14 /* send WQEs and CQEs */

struct recorder {
	struct mt_recording recording;
	struct mt_shm shm;
	struct mt_child child;
	struct mt_relay *relay;
	struct mt_collector *collector;
	struct mt_debug_file *debug_file;
};

static int export(const char *name, const char *value, struct mt_error *err)
{
	return setenv(name, value, 1) ? mt_fail_errno(err, "cannot set %s", name) : 0;
}

static int export_debug(const struct recorder *recorder, struct mt_error *err)
{
	const char *given = getenv("MLX5_DEBUG_MASK");
	char mask[24];

	snprintf(mask, sizeof(mask), "0x%lx", (given ? strtoul(given, NULL, 0) : 0) | DEBUG_MASK);

	const int ret = export("MLX5_DEBUG_MASK", mask, err);

	return ret ? ret : export("MLX5_DEBUG_FILE", mt_debug_file_path(recorder->debug_file), err);
}

/* All that the command must find in place. */
static int prepare(struct recorder *recorder, struct mt_error *err)
{
	struct mt_recording *recording = &recorder->recording;
	const bool is_text = recording->options->source == MT_FROM_DEBUG_LOG;
	int ret = is_text ? mt_debug_file_new(recording, &recorder->debug_file, err) : 0;

	mt_host_clock_start(&recording->host_clock);
	if (!ret && is_text)
		ret = export_debug(recorder, err);
	if (!ret)
		ret = mt_shm_open(&recorder->shm, recording->options,
				  recording->host_clock.monotonic_ticks,
				  is_text ? mt_debug_file_path(recorder->debug_file) : "", err);
	if (ret)
		return ret;
	gethostname(recording->like.host, sizeof(recording->like.host) - 1);
	recording->like.instance = recorder->shm.session->nonce;
	recording->like.run = 1;
	recording->like.rank = mt_job_rank();
	recording->like.method = is_text ? MT_BY_DEBUG_LOG : MT_BY_RINGS;
	return export(MT_SESSION_VARIABLE, recorder->shm.session_env, err);
}

/* After the fork, so that the command keeps the CPUs that it was given. */
static int pin(uint32_t cpu, struct mt_error *err)
{
	cpu_set_t set;

	if (cpu == MT_ANY_CPU)
		return 0;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (!sched_setaffinity(0, sizeof(set), &set))
		return 0;
	return mt_fail(err, EINVAL,
		       "cannot put the collector on CPU %u: there is none, or it is not allowed",
		       cpu);
}

static int open_sink(struct mt_recording *recording, struct mt_error *err)
{
	return mt_sink_open(recording->options, recording->summary,
			    mt_host_clock_now_ns(&recording->host_clock), &recording->sink, err);
}

/* Another recorder that is running holds the name, as when all ranks are given the same -o. */
static int open_beside(struct mt_recording *recording, struct mt_origin who, struct mt_error *err)
{
	char *path = recording->summary->path, held[PATH_MAX];
	struct mt_error warning;
	int ret = -EBUSY;

	mt_copy_text(held, sizeof(held), path);
	for (enum mt_beside how = who.rank == MT_NO_RANK ? MT_BESIDE_BY_PID : MT_BESIDE_BY_RANK;
	     how < MT_BESIDE_COUNT && (ret == -EBUSY || ret == -EEXIST); how++) {
		ret = mt_name_beside(held, &who, how, path, err);
		if (!ret)
			ret = open_sink(recording, err);
	}
	if (ret)
		return ret;
	mt_error_set(&warning,
		     "another recorder is writing %s, so this one writes %s; "
		     "%%r or %%p in -o gives each a name of its own",
		     held, path);
	recording->options->warn(warning.text);
	return 0;
}

/*
 * A rank that wrote beside the name in an earlier run replaces that file, even if it comes first
 * this time. Otherwise the file would stay, and the rank would be in the folder twice.
 */
static bool reopen_beside(struct mt_recording *recording, const struct mt_origin *who)
{
	char *path = recording->summary->path, given[PATH_MAX];
	struct mt_error text;

	if (!recording->options->replace || who->rank == MT_NO_RANK || access(path, F_OK))
		return false;
	mt_copy_text(given, sizeof(given), path);
	if (mt_name_beside(given, who, MT_BESIDE_BY_RANK, path, &text) || access(path, F_OK) ||
	    open_sink(recording, &text)) {
		mt_copy_text(path, PATH_MAX, given);
		return false;
	}
	mt_error_set(&text,
		     "another recorder wrote %s, so this one replaces its rank's earlier %s; "
		     "%%r or %%p in -o gives each a name of its own",
		     given, path);
	recording->options->warn(text.text);
	return true;
}

static int open_output(struct recorder *recorder, struct mt_error *err)
{
	struct mt_recording *recording = &recorder->recording;
	struct mt_origin who = recording->like;

	who.pid = recording->summary->command_pid = (uint32_t)recorder->child.pid;

	int ret = mt_output_name(recording->options->output, &who, recording->options->last_bytes,
				 recording->summary->path, err);

	if (!ret && !reopen_beside(recording, &who))
		ret = open_sink(recording, err);
	return ret == -EBUSY ? open_beside(recording, who, err) : ret;
}

static enum mt_round collect(struct recorder *recorder)
{
	struct mt_recording *recording = &recorder->recording;
	enum mt_round round = mt_collector_round(recorder->collector);

	if (recorder->debug_file) {
		const enum mt_round text = mt_debug_file_round(recorder->debug_file);

		round = MT_MAX(round, text);
	}
	mt_sink_tick(recording->sink, mt_host_clock_now_ns(&recording->host_clock));
	if (recording->summary->write_failed)
		mt_shm_close(&recorder->shm);
	return round;
}

/* A process that the command started and that is still running, or 0. */
static pid_t find_descendant(const struct recorder *recorder)
{
	const struct mt_children children = mt_child_list_new(&recorder->child);

	for (size_t i = 0; i < children.count; i++)
		if (!mt_relay_owns(recorder->relay, children.pids[i]))
			return children.pids[i];
	return 0;
}

static void name_descendant(struct recorder *recorder)
{
	struct mt_record_summary *summary = recorder->recording.summary;
	const pid_t pid = find_descendant(recorder);
	char name[20];

	if (pid && mt_read_small(name, sizeof(name), "/proc/%d/comm", (int)pid))
		snprintf(summary->left_behind, sizeof(summary->left_behind), "%s (pid %d)", name,
			 (int)pid);
}

/* The time after the command's end. A process that opens a device in it gets that long again. */
struct grace {
	uint64_t start_ns, end_ns;
	uint32_t processes;
};

static bool is_over(struct recorder *recorder, struct grace *grace, uint64_t now_ns)
{
	const uint64_t grace_ns = (uint64_t)recorder->recording.options->grace_ns;
	/* In this order, since a descendant may open a device and end at any moment. */
	const bool any = find_descendant(recorder) || mt_collector_running(recorder->collector);
	const uint32_t processes = recorder->recording.summary->processes;

	if (!grace->start_ns)
		*grace = (struct grace){ now_ns, now_ns + grace_ns, processes };
	if (processes != grace->processes && now_ns - grace->start_ns < grace_ns)
		grace->end_ns = now_ns + grace_ns;
	grace->processes = processes;
	return !any || now_ns >= grace->end_ns;
}

static struct mt_relay_news watch(struct recorder *recorder)
{
	struct mt_recording *recording = &recorder->recording;
	/* A small buffer would overflow during a long sleep. */
	const int64_t longest_nap_ns =
		recording->options->buffer_bytes < MT_BUFFER_BYTES_DEFAULT / 8 ? BUSY_NAP_NS :
										 IDLE_NAP_NS;
	struct grace grace = { 0 };
	int64_t nap_ns = 0;

	for (;;) {
		const enum mt_round round = collect(recorder);

		if (round == MT_ROUND_IDLE)
			nap_ns = MT_MIN(nap_ns + BUSY_NAP_NS, longest_nap_ns);
		else
			nap_ns = round == MT_ROUND_BUSY ? BUSY_NAP_NS : 0;

		const struct mt_relay_news news = mt_relay_wait(recorder->relay, nap_ns);
		const uint64_t now_ns = mt_host_clock_now_ns(&recording->host_clock);

		if (news.mark)
			mt_sink_mark(recording->sink, now_ns);
		if (!news.command_ended)
			continue;
		mt_collector_command_ended(recorder->collector, news.wait_status);
		if (news.stop || is_over(recorder, &grace, now_ns))
			return news;
	}
}

static bool is_worth_keeping(const struct mt_recording *recording)
{
	const struct mt_record_summary *summary = recording->summary;

	if (summary->seen_entries || summary->failed_calls || summary->losses[MT_LOSS_DROPPED])
		return true;
	/* The passive side of a test has only objects, which an audit of the other side needs. */
	if (recording->options->source == MT_FROM_DEBUG_LOG)
		return summary->resources && mt_is_debug_library(summary->provider);
	return summary->resources || summary->losses[MT_LOSS_NOT_SEEN];
}

static int run_command(struct recorder *recorder, const char *name, struct mt_error *err)
{
	struct mt_record_summary *summary = recorder->recording.summary;
	const int ret = mt_child_release(&recorder->child, name, err);

	if (ret) {
		/* As a shell has it. */
		summary->wait_status = W_EXITCODE(ret == -ENOENT ? 127 : 126, 0);
	} else {
		const struct mt_relay_news news = watch(recorder);

		summary->wait_status = news.wait_status;
		summary->interrupted = news.interrupted;
		name_descendant(recorder);
	}
	if (recorder->debug_file)
		mt_debug_file_finish(recorder->debug_file);
	mt_collector_finish(recorder->collector);
	return ret;
}

static int run(struct recorder *recorder, char *const *argv, struct mt_error *err)
{
	struct mt_recording *recording = &recorder->recording;
	int ret = pin(recording->options->cpu, err);

	/* Opening a FIFO waits for its reader, so until it is open signals still end us. */
	if (!ret)
		ret = open_output(recorder, err);
	if (ret)
		return ret;

	const struct mt_relay_options relaying = {
		.command = recorder->child.pid,
		.argv = argv,
		.takes_marks = recording->options->last_bytes,
		.output_fd = mt_sink_fd(recording->sink),
		.warn = recording->options->warn,
	};

	ret = mt_relay_start(&relaying, &recorder->relay, err);
	if (!ret)
		ret = mt_collector_new(recording, &recorder->shm, recorder->child.pid,
				       &recorder->collector, err);
	if (!ret)
		ret = run_command(recorder, argv[0], err);
	mt_sink_close(recording->sink, is_worth_keeping(recording));
	if (recorder->relay)
		mt_relay_stop(recorder->relay);
	return ret;
}

int mt_record_command(const struct mt_record_options *options, char *const *argv,
		      struct mt_record_summary *summary, struct mt_error *err)
{
	struct recorder recorder = { .recording = { .options = options, .summary = summary } };
	const struct mt_child_options forking = {
		.stdout_is_taken =
			!strcmp(options->output, "-") || !strcmp(options->output, "/dev/stdout"),
		.ends_with_parent = options->ends_with_recorder,
	};

	*summary = (struct mt_record_summary){ 0 };

	int ret = prepare(&recorder, err);

	if (!ret)
		ret = mt_child_fork(&recorder.child, argv, forking, err);
	if (!ret) {
		ret = run(&recorder, argv, err);
		mt_child_free(&recorder.child);
	}
	mt_debug_file_free(recorder.debug_file);
	mt_shm_free(&recorder.shm);
	mt_origins_free(&recorder.recording.origins);
	return ret;
}
