/* The input is all that a connector says. It goes through the listener's half of the protocol. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "replay/peer/protocol.h"

/* It must fit in a socket's buffer. */
#define INPUT_BYTES_MAX 65536

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* What the threads that post rely on, without checking it again. */
static void check_step(const struct mt_layout *layout, const struct mt_step *step)
{
	const struct mt_replay_side *side;
	const struct mt_replay_mr *area;

	if (step->kind == MT_STEP_CHECK)
		return;
	side = mt_side_of(layout, step->end);
	if (side->host)
		abort();
	if (step->kind > MT_STEP_SCATTER)
		return;
	area = &layout->areas.items[side->first_area + step->local_area];
	if (step->local + step->bytes > area->offset + area->bytes ||
	    area->offset + area->bytes > side->arena_bytes ||
	    step->remote_area >= mt_side_of(layout, step->to)->areas)
		abort();
}

static void check_scripts(const struct mt_layout *layout, struct mt_scripts *scripts)
{
	const struct mt_step *step;
	struct mt_error err;

	for (size_t i = 0; i < layout->lanes.count; i++) {
		if (!scripts->of_lane[i] || mt_script_rewind(scripts->of_lane[i], &err))
			continue;
		while (mt_script_next(scripts->of_lane[i], &step, &err) > 0)
			check_step(layout, step);
	}
}

static void converse(struct mt_channel *channel, const struct mt_layout *layout)
{
	static struct mt_status status;
	struct mt_grade whole = { 0 }, sum = { 0 };
	struct mt_selection peers = { 0 };
	struct mt_contacts contacts;
	struct mt_error err;
	int ret = mt_contacts_init(&contacts, layout, &err);

	if (!ret && mt_select(&peers, layout, false, NULL))
		ret = mt_protocol_receive_contacts(channel, layout, &contacts, &peers, &err);
	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_READY, NULL, 0, &err);
	while (ret >= 0 && ret != MT_NEWS_DONE)
		ret = mt_protocol_receive_news(channel, layout->rqs.count, &status, &whole, &err);
	if (ret > 0 && !mt_grade_merge(&sum, &whole, &err) &&
	    mt_hist_percentile(&sum.lateness_ns, 99) > sum.lateness_ns.max)
		abort();
	mt_grade_free(&sum);
	mt_grade_free(&whole);
	mt_selection_free(&peers);
	mt_contacts_free(&contacts);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct mt_caps caps = { UINT64_C(1) << 30, 0, 4096, "its" };
	static struct mt_channel channel = { .timeout_ns = MT_NS_PER_S };
	struct mt_scripts scripts = { 0 };
	struct mt_layout layout = { 0 };
	struct mt_error err;
	int fds[2];

	if (size > INPUT_BYTES_MAX || socketpair(AF_UNIX, SOCK_STREAM, 0, fds))
		return 0;
	channel.fd = fds[0];
	if (write(fds[1], bytes, size) == (ssize_t)size && !shutdown(fds[1], SHUT_WR) &&
	    !mt_protocol_admit(&channel, NULL, &err) &&
	    !mt_protocol_receive_plan(&channel, &caps, &layout, &scripts, &err)) {
		check_scripts(&layout, &scripts);
		converse(&channel, &layout);
	}
	mt_scripts_free(&scripts);
	mt_layout_free(&layout);
	close(fds[0]);
	close(fds[1]);
	return 0;
}
