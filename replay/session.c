#include "replay/session.h"

#include "replay/verbs/connect.h"
#include "replay/watch.h"

/* All hosts start when the slowest is ready, within the time that a message takes. */
static int start_together(struct mt_channel *channel, struct mt_error *err)
{
	int ret = mt_channel_send(channel, MT_FRAME_READY, NULL, 0, err);

	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_READY, NULL, 0, err);
	channel->patient = false;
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
		ret = mt_worker_pool_new(endpoint, scripts, session->threads, &pool, err);
	if (ret)
		return ret;
	ret = channel ? start_together(channel, err) : 0;
	if (ret)
		mt_worker_pool_finish(pool, grade);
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
	struct mt_endpoint_options options = session->endpoint;
	struct mt_endpoint endpoint;
	int ret;

	options.looped_back = true;
	ret = mt_endpoint_open(&endpoint, layout, &options, err);
	if (!ret)
		ret = run(session, &endpoint, scripts, NULL, grade, err);
	return close_endpoint(&endpoint, ret, grade);
}

static int exchange_contacts(struct mt_channel *channel, struct mt_endpoint *endpoint,
			     struct mt_error *err)
{
	const struct mt_layout *layout = endpoint->layout;
	struct mt_selection own = { 0 }, peers = { 0 };
	int ret = mt_select(&own, layout, true, NULL) && mt_select(&peers, layout, false, NULL) ?
			  0 :
			  mt_fail_memory(err);

	if (!ret)
		ret = mt_protocol_send_contacts(channel, layout, &endpoint->contacts, &own, err);
	if (!ret)
		ret = mt_protocol_receive_contacts(channel, layout, &endpoint->contacts, &peers,
						   err);
	mt_selection_free(&own);
	mt_selection_free(&peers);
	return ret;
}

int mt_session_follow(const struct mt_replay_config *session, struct mt_channel *channel,
		      struct mt_layout *layout, struct mt_grade *grade, struct mt_error *err)
{
	struct mt_scripts scripts = { 0 };
	struct mt_endpoint endpoint = { .layout = layout };
	int ret = mt_protocol_receive_plan(channel, &session->caps, layout, &scripts, err);

	if (!ret) {
		mt_layout_override(layout, &session->overrides);
		ret = mt_endpoint_open(&endpoint, layout, &session->endpoint, err);
	}
	if (!ret)
		ret = exchange_contacts(channel, &endpoint, err);
	if (!ret)
		ret = run(session, &endpoint, &scripts, channel, grade, err);
	mt_channel_free(channel, ret ? err : grade->finish != MT_FINISHED ? &grade->why : NULL);
	mt_scripts_free(&scripts);
	return close_endpoint(&endpoint, ret, grade);
}

int mt_session_serve(const struct mt_replay_config *session, struct mt_listener *listener,
		     bool last, struct mt_layout *layout, struct mt_grade *grade,
		     struct mt_error *err)
{
	struct mt_channel *channel = mt_channel_new(session->timeout_ns, session->stop);
	int ret = channel ? mt_accept(listener, channel, err) : mt_fail_memory(err);

	if (last || ret)
		mt_listener_close(listener);
	if (!ret)
		ret = mt_protocol_admit(channel, session->token, err);
	if (!ret)
		return mt_session_follow(session, channel, layout, grade, err);
	mt_channel_free(channel, err);
	return ret;
}

int mt_session_join(const struct mt_replay_config *session, const struct mt_address *address,
		    const struct mt_rendezvous *rendezvous,
		    const struct mt_introduction *introduction, struct mt_grade *grade,
		    struct mt_error *err)
{
	struct mt_channel *channel = mt_channel_new(session->timeout_ns, session->stop);
	struct mt_layout layout = { 0 };
	int ret = channel ? mt_join_roster(channel, address, rendezvous, introduction, err) :
			    mt_fail_memory(err);

	if (ret)
		mt_channel_free(channel, err);
	else
		ret = mt_session_follow(session, channel, &layout, grade, err);
	mt_layout_free(&layout);
	return ret;
}
