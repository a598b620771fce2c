#include "replay/session.h"

#include "replay/watch.h"

/* What the peer is allowed on top of the timeout, while it creates QPs and pins memory. */
#define SETUP_NS_PER_QP (10 * MT_NS_PER_MS)
#define SETUP_NS_PER_BYTE 4

static int open_endpoint(const struct mt_replay_config *session, const struct mt_layout *layout,
			 uint32_t side, struct mt_endpoint *endpoint, struct mt_error *err)
{
	const struct mt_endpoint_options options = {
		.side = side,
		.gpus = { session->gpu,
			  side == MT_BOTH_SIDES ? session->responder_gpu : session->gpu },
		.registration = session->registration,
	};

	return mt_endpoint_open(endpoint, layout, session->device, &options, err);
}

/* Both hosts start when the slower is ready, within the time that a message takes. */
static int start_together(const struct mt_replay_config *session, struct mt_channel *channel,
			  struct mt_error *err)
{
	int ret = mt_channel_send(channel, MT_FRAME_READY, NULL, 0, err);

	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_READY, NULL, 0, err);
	channel->timeout_ns = session->timeout_ns;
	return ret;
}

static int run(const struct mt_replay_config *session, struct mt_endpoint *endpoint,
	       struct mt_scripts *scripts, struct mt_channel *channel, struct mt_grade *grade,
	       struct mt_error *err)
{
	struct mt_worker_pool *pool = NULL;
	int ret = mt_endpoint_connect(endpoint, err);

	if (!ret && session->ready)
		session->ready(session->arg, endpoint);
	if (!ret)
		ret = mt_pool_new(endpoint, scripts, session->threads, &pool, err);
	if (ret)
		return ret;
	ret = channel ? start_together(session, channel, err) : 0;
	if (ret)
		mt_pool_finish(pool, grade);
	else
		mt_watch(pool, endpoint, channel, session, grade);
	return ret;
}

static int close_endpoint(struct mt_endpoint *endpoint, int ret, struct mt_grade *grade)
{
	struct mt_error why;

	if (mt_endpoint_close(endpoint, &why) && !ret)
		mt_grade_end(grade, MT_BROKEN, &why);
	return ret;
}

int mt_session_loop_back(const struct mt_replay_config *session, const struct mt_layout *layout,
			 struct mt_scripts *scripts, struct mt_grade *grade, struct mt_error *err)
{
	struct mt_endpoint endpoint;
	int ret = open_endpoint(session, layout, MT_BOTH_SIDES, &endpoint, err);

	if (!ret)
		ret = run(session, &endpoint, scripts, NULL, grade, err);
	return close_endpoint(&endpoint, ret, grade);
}

static struct mt_channel *new_channel(const struct mt_replay_config *session)
{
	struct mt_channel *channel = calloc(1, sizeof(*channel));

	if (channel) {
		channel->fd = -1;
		channel->timeout_ns = session->timeout_ns;
		channel->stop = session->stop;
	}
	return channel;
}

static void end_channel(struct mt_channel *channel, int ret, const struct mt_grade *grade,
			const struct mt_error *err)
{
	mt_channel_close(channel, ret ? err : grade->finish != MT_FINISHED ? &grade->why : NULL);
	free(channel);
}

static void allow_for_setup(struct mt_channel *channel, const struct mt_layout *layout)
{
	channel->timeout_ns += (int64_t)(layout->ends.count * SETUP_NS_PER_QP +
					 layout->params.arena_bytes * SETUP_NS_PER_BYTE);
}

int mt_session_connect(const struct mt_replay_config *session, const struct mt_address *address,
		       const struct mt_layout *layout, struct mt_scripts *scripts,
		       struct mt_grade *grade, struct mt_error *err)
{
	struct mt_channel *channel = new_channel(session);
	struct mt_endpoint endpoint;
	int ret;

	if (!channel)
		return mt_fail_memory(err);
	ret = open_endpoint(session, layout, MT_CONNECTOR_SIDE, &endpoint, err);
	if (!ret)
		ret = mt_connect(address, channel, err);
	if (!ret)
		ret = mt_protocol_greet(channel, session->token, err);
	if (!ret)
		ret = mt_protocol_send_plan(channel, layout, scripts, err);
	if (!ret)
		ret = mt_protocol_send_conn_info(channel, &endpoint, err);
	allow_for_setup(channel, layout);
	if (!ret)
		ret = mt_protocol_receive_conn_info(channel, &endpoint, err);
	if (!ret)
		ret = run(session, &endpoint, scripts, channel, grade, err);
	end_channel(channel, ret, grade, err);
	return close_endpoint(&endpoint, ret, grade);
}

static int serve_plan(const struct mt_replay_config *session, struct mt_channel *channel,
		      const struct mt_layout *layout, struct mt_scripts *scripts,
		      struct mt_grade *grade, struct mt_error *err)
{
	struct mt_endpoint endpoint;
	int ret = open_endpoint(session, layout, MT_LISTENER_SIDE, &endpoint, err);

	if (!ret)
		ret = mt_protocol_receive_conn_info(channel, &endpoint, err);
	if (!ret)
		ret = mt_protocol_send_conn_info(channel, &endpoint, err);
	allow_for_setup(channel, layout);
	if (!ret)
		ret = run(session, &endpoint, scripts, channel, grade, err);
	return close_endpoint(&endpoint, ret, grade);
}

int mt_session_serve(const struct mt_replay_config *session, struct mt_listener *listener,
		     bool last, struct mt_layout *layout, struct mt_grade *grade,
		     struct mt_error *err)
{
	struct mt_channel *channel = new_channel(session);
	struct mt_scripts scripts = { 0 };
	int ret;

	if (!channel)
		return mt_fail_memory(err);
	ret = mt_accept(listener, channel, err);
	if (last || ret)
		mt_listener_close(listener);
	if (!ret)
		ret = mt_protocol_admit(channel, session->token, err);
	if (!ret)
		ret = mt_protocol_receive_plan(channel, &session->caps, layout, &scripts, err);
	if (!ret)
		ret = serve_plan(session, channel, layout, &scripts, grade, err);
	end_channel(channel, ret, grade, err);
	mt_scripts_free(&scripts);
	return ret;
}
