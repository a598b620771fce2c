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

struct recording {
	struct mt_venue venue;
	struct mt_hub hub;
	struct mt_child child;
	struct mt_collector *collector;
	struct mt_debug_file *debug_file;
};

static int export(const char *name, const char *value, struct mt_error *err)
{
	return setenv(name, value, 1) ? mt_fail_errno(err, "cannot set %s", name) : 0;
}

static int export_debug(const struct recording *recording, struct mt_error *err)
{
	const char *given = getenv("MLX5_DEBUG_MASK");
	char mask[24];

	snprintf(mask, sizeof(mask), "0x%lx", (given ? strtoul(given, NULL, 0) : 0) | DEBUG_MASK);

	const int ret = export("MLX5_DEBUG_MASK", mask, err);

	return ret ? ret :
		     export("MLX5_DEBUG_FILE", mt_debug_file_path(recording->debug_file), err);
}

/* All that the command must find in place. */
static int prepare(struct recording *recording, struct mt_error *err)
{
	struct mt_venue *venue = &recording->venue;
	const bool is_text = venue->options->source == MT_FROM_DEBUG_LOG;
	int ret = is_text ? mt_debug_file_new(venue, &recording->debug_file, err) : 0;

	mt_timeline_start(&venue->timeline);
	if (!ret && is_text)
		ret = export_debug(recording, err);
	if (!ret)
		ret = mt_hub_open(&recording->hub, venue->options, venue->timeline.monotonic_ticks,
				  is_text ? mt_debug_file_path(recording->debug_file) : "", err);
	if (ret)
		return ret;
	gethostname(venue->like.host, sizeof(venue->like.host) - 1);
	venue->like.instance = recording->hub.session->nonce;
	venue->like.run = 1;
	venue->like.rank = mt_job_rank();
	venue->like.method = is_text ? MT_BY_DEBUG_LOG : MT_BY_RINGS;
	return export(MT_SESSION_VARIABLE, recording->hub.invitation, err);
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

static int open_output(struct recording *recording, struct mt_error *err)
{
	struct mt_venue *venue = &recording->venue;
	struct mt_origin who = venue->like;

	who.pid = (uint32_t)recording->child.pid;

	const int ret = mt_output_name(venue->options->output, &who, venue->options->last_bytes,
				       venue->summary->path, err);

	return ret ? ret :
		     mt_sink_open(venue->options, venue->summary,
				  mt_timeline_now_ns(&venue->timeline), &venue->sink, err);
}

static enum mt_round collect(struct recording *recording)
{
	struct mt_venue *venue = &recording->venue;
	enum mt_round round = mt_collector_round(recording->collector);

	if (recording->debug_file) {
		const enum mt_round text = mt_debug_file_round(recording->debug_file);

		round = MT_MAX(round, text);
	}
	mt_sink_tick(venue->sink, mt_timeline_now_ns(&venue->timeline));
	if (venue->summary->write_failed)
		mt_hub_close(&recording->hub);
	return round;
}

static void watch(struct recording *recording)
{
	struct mt_venue *venue = &recording->venue;
	struct mt_child *child = &recording->child;
	/* A small buffer cannot wait out a long nap. */
	const int64_t longest_nap_ns = venue->options->buffer_bytes < MT_BUFFER_BYTES_DEFAULT / 8 ?
					       BUSY_NAP_NS :
					       IDLE_NAP_NS;
	uint64_t deadline_ns = UINT64_MAX;
	int64_t nap_ns = 0;

	for (;;) {
		const enum mt_round round = collect(recording);

		if (round == MT_ROUND_IDLE)
			nap_ns = MT_MIN(nap_ns + BUSY_NAP_NS, longest_nap_ns);
		else
			nap_ns = round == MT_ROUND_BUSY ? BUSY_NAP_NS : 0;

		const enum mt_wake wake = mt_child_wait(child, nap_ns, venue->options->last_bytes);
		const uint64_t now_ns = mt_timeline_now_ns(&venue->timeline);

		if (wake == MT_WAKE_MARK)
			mt_sink_mark(venue->sink, now_ns);
		if (!child->ended)
			continue;
		mt_collector_command_ended(recording->collector, child->wait_status);
		deadline_ns = MT_MIN(deadline_ns, now_ns + GRACE_NS);
		if (wake == MT_WAKE_STOP || now_ns >= deadline_ns ||
		    !mt_collector_running(recording->collector))
			return;
	}
}

static bool is_worth_keeping(const struct mt_venue *venue)
{
	const struct mt_record_summary *summary = venue->summary;

	if (summary->seen_entries || summary->losses[MT_LOSS_DROPPED])
		return true;
	/* The passive side of a test has only objects, which an audit of the other side needs. */
	if (venue->options->source == MT_FROM_DEBUG_LOG)
		return summary->resources && mt_is_debug_library(summary->provider);
	return summary->resources || summary->losses[MT_LOSS_NOT_SEEN];
}

static int run(struct recording *recording, const char *name, struct mt_error *err)
{
	struct mt_venue *venue = &recording->venue;
	int ret = pin(venue->options->cpu, err);

	if (!ret)
		ret = open_output(recording, err);
	if (ret)
		return ret;
	ret = mt_collector_new(venue, &recording->hub, recording->child.pid, &recording->collector,
			       err);
	if (!ret) {
		ret = mt_child_release(&recording->child, name, err);
		if (!ret)
			watch(recording);
		/* As a shell has it. */
		venue->summary->wait_status = ret ? W_EXITCODE(ret == -ENOENT ? 127 : 126, 0) :
						    recording->child.wait_status;
		if (recording->debug_file)
			mt_debug_file_finish(recording->debug_file);
		mt_collector_finish(recording->collector);
	}
	mt_sink_close(venue->sink, is_worth_keeping(venue));
	return ret;
}

int mt_record_command(const struct mt_record_options *options, char *const *argv,
		      struct mt_record_summary *summary, struct mt_error *err)
{
	struct recording recording = { .venue = { .options = options, .summary = summary } };
	const bool takes_stdout =
		!strcmp(options->output, "-") || !strcmp(options->output, "/dev/stdout");

	*summary = (struct mt_record_summary){ 0 };

	int ret = prepare(&recording, err);

	if (!ret)
		ret = mt_child_fork(&recording.child, argv, takes_stdout, err);
	if (!ret) {
		ret = run(&recording, argv[0], err);
		mt_child_free(&recording.child);
	}
	mt_debug_file_free(recording.debug_file);
	mt_hub_free(&recording.hub);
	mt_origins_free(&recording.venue.origins);
	return ret;
}
