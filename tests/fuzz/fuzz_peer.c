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
	const struct mt_replay_qp *end = &layout->ends.items[step->end];
	const struct mt_replay_mr *area;

	if (end->side != MT_LISTENER_SIDE && step->kind != MT_STEP_CHECK)
		abort();
	if (step->kind > MT_STEP_SCATTER)
		return;
	area = &layout->areas.items[step->local_area];
	if (step->local + step->bytes > area->offset + area->bytes ||
	    area->offset + area->bytes > layout->params.arena_bytes ||
	    layout->ends.items[step->to].side == end->side)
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
	struct mt_endpoint endpoint = {
		.layout = layout,
		.side = MT_LISTENER_SIDE,
		.qps = calloc(layout->ends.count, sizeof(*endpoint.qps)),
		.rqs = calloc(layout->rqs.count + 1, sizeof(*endpoint.rqs)),
	};
	struct mt_grade peer = { 0 }, sum = { 0 };
	struct mt_status status;
	struct mt_error err;
	int ret = endpoint.qps && endpoint.rqs ? 0 : -ENOMEM;

	if (!ret)
		ret = mt_protocol_receive_conn_info(channel, &endpoint, &err);
	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_READY, NULL, 0, &err);
	while (!ret)
		ret = mt_protocol_receive_status(channel, &endpoint, &status, &peer, &err);
	if (ret > 0 && !mt_grade_merge(&sum, &peer, &err) &&
	    mt_hist_percentile(&sum.lateness_ns, 99) > sum.lateness_ns.max)
		abort();
	mt_grade_free(&sum);
	mt_grade_free(&peer);
	free(endpoint.rqs);
	free(endpoint.qps);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct mt_caps caps = { UINT64_C(1) << 30, 4096 };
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
