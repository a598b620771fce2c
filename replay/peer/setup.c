/* The messages before a replay starts. */
#include "base/units.h"
#include "replay/peer/protocol.h"

#define STEPS_PER_FRAME (MT_FRAME_BYTES_MAX / sizeof(struct mt_step))
#define AREAS_MAX (1U << 21)
#define QPN_MAX 0xffffffU

struct hello {
	uint32_t version;
	char token[MT_TOKEN_BYTES_MAX + 1];
};

struct announcement {
	struct mt_replay_params params;
	uint32_t sides, ends, rqs, areas, lanes, routes;
};

_Static_assert(sizeof(struct announcement) == 112 && sizeof(struct mt_side_contact) == 64 &&
		       sizeof(struct mt_replay_side) == 40 && sizeof(struct mt_replay_qp) == 128 &&
		       sizeof(struct mt_replay_mr) == 24 && sizeof(struct mt_replay_rq) == 48,
	       "a change to these is a new version of the protocol");

static struct hello make_hello(const char *token)
{
	struct hello hello = { .version = MT_PROTOCOL_VERSION };

	mt_copy_text(hello.token, sizeof(hello.token), token ? token : "");
	return hello;
}

int mt_protocol_greet(struct mt_channel *channel, const char *token, struct mt_error *err)
{
	const struct hello hello = make_hello(token);
	const int ret = mt_channel_send(channel, MT_FRAME_HELLO, &hello, sizeof(hello), err);

	return ret ? ret : mt_channel_expect(channel, MT_FRAME_ACCEPT, NULL, 0, err);
}

int mt_protocol_admit(struct mt_channel *channel, const char *token, struct mt_error *err)
{
	const struct hello own = make_hello(token);
	struct hello hello;
	uint8_t difference = 0;
	const int ret = mt_channel_expect(channel, MT_FRAME_HELLO, &hello, sizeof(hello), err);

	if (ret)
		return ret;
	if (hello.version != own.version)
		return mt_fail(
			err, EPROTO,
			"%s speaks version %u of the replay protocol, and the listener %u; use one release on both",
			channel->name, hello.version, own.version);
	/* Every byte is compared, so that the time taken tells nothing. */
	for (size_t i = 0; i < sizeof(own.token); i++)
		difference |= (uint8_t)(own.token[i] ^ hello.token[i]);
	if (token && difference)
		return mt_fail(err, EACCES, "%s was refused: its token is %s (--token)",
			       channel->name, hello.token[0] ? "wrong" : "missing");
	return mt_channel_send(channel, MT_FRAME_ACCEPT, NULL, 0, err);
}

static void put_step(uint8_t *to, const struct mt_share *share, struct mt_step step)
{
	if (step.kind != MT_STEP_CHECK)
		step.end = share->end_of[step.end] - 1;
	if (step.kind <= MT_STEP_SCATTER)
		step.to = share->end_of[step.to] - 1;
	memcpy(to, &step, sizeof(step));
}

/* A frame that is not full is the lane's last. */
static int send_steps(struct mt_channel *channel, const struct mt_share *share,
		      struct mt_script *script, struct mt_error *err)
{
	uint8_t frame[MT_FRAME_BYTES_MAX];
	size_t count = STEPS_PER_FRAME;
	int ret = mt_script_rewind(script, err);

	while (!ret && count == STEPS_PER_FRAME) {
		const struct mt_step *step;

		for (count = 0;
		     count < STEPS_PER_FRAME && (ret = mt_script_next(script, &step, err)) > 0;)
			put_step(frame + count++ * sizeof(*step), share, *step);
		if (ret >= 0)
			ret = mt_channel_send(channel, MT_FRAME_STEPS, frame, count * sizeof(*step),
					      err);
		if (!ret && channel->while_waiting &&
		    !channel->while_waiting(channel->arg, channel))
			ret = mt_fail(err, EINTR, "interrupted");
	}
	return ret;
}

#define SEND_VEC(channel, vec, err) \
	mt_channel_send_array(channel, (vec).items, (vec).count * sizeof(*(vec).items), err)

static int send_layout(struct mt_channel *channel, const struct mt_layout *layout,
		       struct mt_error *err)
{
	const struct announcement announcement = {
		layout->params,
		(uint32_t)layout->sides.count,
		(uint32_t)layout->ends.count,
		(uint32_t)layout->rqs.count,
		(uint32_t)layout->areas.count,
		(uint32_t)layout->lanes.count,
		(uint32_t)layout->routes.count,
	};
	int ret =
		mt_channel_send(channel, MT_FRAME_PARAMS, &announcement, sizeof(announcement), err);

	if (!ret)
		ret = SEND_VEC(channel, layout->sides, err);
	if (!ret)
		ret = SEND_VEC(channel, layout->ends, err);
	if (!ret)
		ret = SEND_VEC(channel, layout->rqs, err);
	if (!ret)
		ret = SEND_VEC(channel, layout->areas, err);
	if (!ret)
		ret = SEND_VEC(channel, layout->lanes, err);
	return ret ? ret : SEND_VEC(channel, layout->routes, err);
}

int mt_protocol_send_plan(struct mt_channel *channel, const struct mt_share *share,
			  struct mt_scripts *scripts, struct mt_error *err)
{
	int ret = send_layout(channel, &share->layout, err);

	if (!ret)
		ret = mt_channel_expect(channel, MT_FRAME_ACCEPT, NULL, 0, err);
	for (size_t i = 0; i < share->lanes.count && !ret; i++)
		ret = send_steps(channel, share, scripts->of_lane[share->lanes.items[i]], err);
	return ret;
}

#define RECEIVE_VEC(channel, vec, wanted, err) \
	(!mt_vec_reserve(&(vec), wanted) ? \
		 mt_fail_memory(err) : \
		 mt_channel_receive_array(channel, (vec).items, \
					  ((vec).count = (wanted)) * sizeof(*(vec).items), err))

static int receive_layout(struct mt_channel *channel, struct mt_layout *layout,
			  struct mt_error *err)
{
	struct announcement announced;
	int ret = mt_channel_expect(channel, MT_FRAME_PARAMS, &announced, sizeof(announced), err);

	if (ret)
		return ret;
	if (announced.ends > MT_ENDS_MAX || announced.rqs > MT_ENDS_MAX ||
	    announced.sides > MT_SIDES_MAX || announced.routes > MT_ROUTES_MAX ||
	    announced.areas > AREAS_MAX || announced.lanes > MT_LANES_MAX)
		return mt_channel_nonsense(channel, "its plan has too many parts", err);
	layout->params = announced.params;
	ret = RECEIVE_VEC(channel, layout->sides, announced.sides, err);
	if (!ret)
		ret = RECEIVE_VEC(channel, layout->ends, announced.ends, err);
	if (!ret)
		ret = RECEIVE_VEC(channel, layout->rqs, announced.rqs, err);
	if (!ret)
		ret = RECEIVE_VEC(channel, layout->areas, announced.areas, err);
	if (!ret)
		ret = RECEIVE_VEC(channel, layout->lanes, announced.lanes, err);
	if (!ret)
		ret = RECEIVE_VEC(channel, layout->routes, announced.routes, err);
	if (!ret && mt_layout_check(layout, err))
		ret = mt_channel_nonsense(channel, err->text, err);
	return ret;
}

static int receive_steps(struct mt_channel *channel, const struct mt_layout *layout, uint32_t lane,
			 uint64_t room_bytes, struct mt_script *script, struct mt_error *err)
{
	struct mt_step_checker checker = { 0 };
	struct mt_step step;
	int ret;

	do {
		ret = mt_channel_receive(channel, err);
		if (!ret && (channel->type != MT_FRAME_STEPS || channel->size % sizeof(step)))
			ret = mt_channel_nonsense(channel, "its requests are not whole", err);
		for (size_t at = 0; !ret && at < channel->size; at += sizeof(step)) {
			memcpy(&step, channel->body + at, sizeof(step));
			ret = mt_step_sound(&checker, layout, lane, &step) ?
				      mt_script_add(script, &step, err) :
				      mt_channel_nonsense(channel,
							  "a request does not fit its plan", err);
		}
		if (!ret && mt_script_bytes(script) > room_bytes)
			ret = -EFBIG;
	} while (!ret && channel->size == STEPS_PER_FRAME * sizeof(step));
	return !ret && checker.sges ? mt_channel_nonsense(channel, "a request is cut short", err) :
				      ret;
}

static int check_memory(const struct mt_channel *channel, const struct mt_caps *caps,
			const struct mt_layout *layout, struct mt_error *err)
{
	const uint64_t queue_bytes = mt_layout_queue_bytes(layout);
	const uint64_t bytes = mt_layout_buffer_bytes(layout) + queue_bytes -
			       MT_MIN(queue_bytes, caps->spare_bytes);

	if (bytes <= caps->memory_bytes)
		return 0;
	return mt_fail(err, ENOMEM,
		       "the plan of %s needs %s of buffers and queues, and %s --memory allows %s",
		       channel->name, mt_show_bytes((double)bytes).text, caps->whose,
		       mt_show_bytes((double)caps->memory_bytes).text);
}

int mt_protocol_receive_plan(struct mt_channel *channel, const struct mt_caps *caps,
			     struct mt_layout *layout, struct mt_scripts *scripts,
			     struct mt_error *err)
{
	uint64_t disk_bytes = 0;
	int ret;

	channel->patient = true;
	ret = receive_layout(channel, layout, err);
	if (!ret)
		ret = check_memory(channel, caps, layout, err);
	if (!ret)
		ret = mt_scripts_new(scripts, layout->lanes.count, err);
	if (!ret)
		ret = mt_channel_send(channel, MT_FRAME_ACCEPT, NULL, 0, err);
	for (uint32_t i = 0; i < layout->lanes.count && !ret; i++) {
		ret = receive_steps(channel, layout, i, caps->disk_bytes - disk_bytes,
				    scripts->of_lane[i], err);
		disk_bytes += mt_script_bytes(scripts->of_lane[i]);
	}
	if (disk_bytes > caps->disk_bytes)
		return mt_fail(err, EFBIG,
			       "the requests of %s need more scratch space than %s --disk allows",
			       channel->name, caps->whose);
	return ret;
}

int mt_protocol_send_contacts(struct mt_channel *channel, const struct mt_layout *layout,
			      const struct mt_contacts *contacts,
			      const struct mt_selection *selection, struct mt_error *err)
{
	const struct mt_indexes *ends = &selection->ends;
	uint32_t *qpns = calloc(ends->count + 1, sizeof(*qpns));
	int ret = 0;

	if (!qpns)
		return mt_fail_memory(err);
	for (size_t i = 0; i < selection->sides.count && !ret; i++) {
		const uint32_t side = selection->sides.items[i];

		ret = mt_channel_send(channel, MT_FRAME_CONN_INFO, &contacts->sides[side],
				      sizeof(contacts->sides[side]), err);
		if (!ret)
			ret = mt_channel_send_array(
				channel, contacts->rkeys[side],
				layout->sides.items[side].areas * sizeof(uint32_t), err);
	}
	for (size_t i = 0; i < ends->count; i++)
		qpns[i] = contacts->qpns[ends->items[i]];
	if (!ret)
		ret = mt_channel_send_array(channel, qpns, ends->count * sizeof(*qpns), err);
	free(qpns);
	return ret;
}

static bool port_sound(const struct mt_port_address *port)
{
	return port->lid <= UINT16_MAX && port->mtu_bytes >= 256 && port->mtu_bytes <= 4096 &&
	       port->ethernet <= 1 && port->global <= 1 && port->reads && port->served_reads;
}

static int receive_side(struct mt_channel *channel, const struct mt_layout *layout,
			struct mt_contacts *contacts, uint32_t side, struct mt_error *err)
{
	const int ret = mt_channel_expect(channel, MT_FRAME_CONN_INFO, &contacts->sides[side],
					  sizeof(contacts->sides[side]), err);

	if (ret)
		return ret;
	if (!port_sound(&contacts->sides[side].port))
		return mt_channel_nonsense(channel, "its port is out of range", err);
	return mt_channel_receive_array(channel, contacts->rkeys[side],
					layout->sides.items[side].areas * sizeof(uint32_t), err);
}

int mt_protocol_receive_contacts(struct mt_channel *channel, const struct mt_layout *layout,
				 struct mt_contacts *contacts, const struct mt_selection *selection,
				 struct mt_error *err)
{
	const struct mt_indexes *ends = &selection->ends;
	uint32_t *qpns = calloc(ends->count + 1, sizeof(*qpns));
	int ret = 0;

	if (!qpns)
		return mt_fail_memory(err);
	for (size_t i = 0; i < selection->sides.count && !ret; i++)
		ret = receive_side(channel, layout, contacts, selection->sides.items[i], err);
	if (!ret)
		ret = mt_channel_receive_array(channel, qpns, ends->count * sizeof(*qpns), err);
	for (size_t i = 0; i < ends->count && !ret; i++) {
		/* QPs 0 and 1 are the fabric's management, and the last number is multicast. */
		if (qpns[i] <= 1 || qpns[i] >= QPN_MAX)
			ret = mt_channel_nonsense(channel, "a QP number is out of range", err);
		contacts->qpns[ends->items[i]] = qpns[i];
	}
	free(qpns);
	return ret;
}
