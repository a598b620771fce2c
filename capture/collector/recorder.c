#include "capture/collector/recorder.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/collector/child.h"
#include "capture/collector/debug_file.h"
#include "capture/collector/naming.h"

#define BUSY_NAP_NS MT_NS_PER_MS
#define IDLE_NAP_NS (8 * MT_NS_PER_MS)
/* For what the command left running, such as a server that ends just after its client. */
#define GRACE_NS (2 * MT_NS_PER_S)
#define DEBUG_MASK 0x14 /* send WQEs and CQEs */

struct recorder {
	struct mt_recording recording;
	struct mt_shm shm;
	struct mt_child child;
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

static int open_output(struct recorder *recorder, struct mt_error *err)
{
	struct mt_recording *recording = &recorder->recording;
	struct mt_origin who = recording->like;

	who.pid = (uint32_t)recorder->child.pid;

	const int ret =
		mt_output_name(recording->options->output, &who, recording->options->last_bytes,
			       recording->summary->path, err);

	return ret ? ret :
		     mt_sink_open(recording->options, recording->summary,
				  mt_host_clock_now_ns(&recording->host_clock), &recording->sink,
				  err);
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

static void watch(struct recorder *recorder)
{
	struct mt_recording *recording = &recorder->recording;
	struct mt_child *child = &recorder->child;
	/* A small buffer would overflow during a long sleep. */
	const int64_t longest_nap_ns =
		recording->options->buffer_bytes < MT_BUFFER_BYTES_DEFAULT / 8 ? BUSY_NAP_NS :
										 IDLE_NAP_NS;
	uint64_t deadline_ns = UINT64_MAX;
	int64_t nap_ns = 0;

	for (;;) {
		const enum mt_round round = collect(recorder);

		if (round == MT_ROUND_IDLE)
			nap_ns = MT_MIN(nap_ns + BUSY_NAP_NS, longest_nap_ns);
		else
			nap_ns = round == MT_ROUND_BUSY ? BUSY_NAP_NS : 0;

		const enum mt_wake wake =
			mt_child_wait(child, nap_ns, recording->options->last_bytes);
		const uint64_t now_ns = mt_host_clock_now_ns(&recording->host_clock);

		if (wake == MT_WAKE_MARK)
			mt_sink_mark(recording->sink, now_ns);
		if (!child->ended)
			continue;
		mt_collector_command_ended(recorder->collector, child->wait_status);
		deadline_ns = MT_MIN(deadline_ns, now_ns + GRACE_NS);
		if (wake == MT_WAKE_STOP || now_ns >= deadline_ns ||
		    !mt_collector_running(recorder->collector))
			return;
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

static int run(struct recorder *recorder, const char *name, struct mt_error *err)
{
	struct mt_recording *recording = &recorder->recording;
	int ret = pin(recording->options->cpu, err);

	if (!ret)
		ret = open_output(recorder, err);
	if (ret)
		return ret;
	ret = mt_collector_new(recording, &recorder->shm, recorder->child.pid, &recorder->collector,
			       err);
	if (!ret) {
		ret = mt_child_release(&recorder->child, name, err);
		if (!ret)
			watch(recorder);
		/* As a shell has it. */
		recording->summary->wait_status = ret ? W_EXITCODE(ret == -ENOENT ? 127 : 126, 0) :
							recorder->child.wait_status;
		if (recorder->debug_file)
			mt_debug_file_finish(recorder->debug_file);
		mt_collector_finish(recorder->collector);
	}
	mt_sink_close(recording->sink, is_worth_keeping(recording));
	return ret;
}

int mt_record_command(const struct mt_record_options *options, char *const *argv,
		      struct mt_record_summary *summary, struct mt_error *err)
{
	struct recorder recorder = { .recording = { .options = options, .summary = summary } };
	const bool takes_stdout =
		!strcmp(options->output, "-") || !strcmp(options->output, "/dev/stdout");

	*summary = (struct mt_record_summary){ 0 };

	int ret = prepare(&recorder, err);

	if (!ret)
		ret = mt_child_fork(&recorder.child, argv, takes_stdout, err);
	if (!ret) {
		ret = run(&recorder, argv[0], err);
		mt_child_free(&recorder.child);
	}
	mt_debug_file_free(recorder.debug_file);
	mt_shm_free(&recorder.shm);
	mt_origins_free(&recorder.recording.origins);
	return ret;
}
