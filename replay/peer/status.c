/* The messages while a replay runs. */
#include "replay/peer/protocol.h"

#define WHY_BYTES 800

struct hist_head {
	uint64_t min, max;
	uint32_t first, used;
};

struct done_frame {
	struct mt_replay_counters counters;
	struct hist_head lateness, latency;
	uint64_t finish;
	char why[WHY_BYTES];
};

static size_t status_bytes(uint32_t credit_count)
{
	return offsetof(struct mt_status, credits) + credit_count * sizeof(struct mt_credit);
}

int mt_protocol_send_status(struct mt_channel *channel, const struct mt_status *status,
			    struct mt_error *err)
{
	return mt_channel_send(channel, MT_FRAME_STATUS, status, status_bytes(status->credit_count),
			       err);
}

static int take_status(const struct mt_channel *channel, size_t rq_count, struct mt_status *status,
		       struct mt_error *err)
{
	const bool fits = channel->size >= status_bytes(0) && channel->size <= sizeof(*status);

	if (fits)
		memcpy(status, channel->body, channel->size);
	if (!fits || channel->size != status_bytes(status->credit_count))
		return mt_channel_nonsense(channel, "a status has the wrong length", err);
	for (uint32_t i = 0; i < status->credit_count; i++)
		if (status->credits[i].rq >= rq_count ||
		    status->credits[i].kind >= MT_CREDIT_KIND_COUNT)
			return mt_channel_nonsense(channel,
						   "it names a queue that is not in the plan", err);
	return MT_NEWS_STATUS;
}

static struct hist_head head_of(const struct mt_hist *hist)
{
	return (struct hist_head){ hist->min, hist->max, hist->first, hist->used };
}

static int send_buckets(struct mt_channel *channel, const struct mt_hist *hist,
			struct mt_error *err)
{
	return mt_channel_send_array(channel, hist->buckets, hist->used * sizeof(uint64_t), err);
}

int mt_protocol_send_done(struct mt_channel *channel, const struct mt_grade *grade,
			  struct mt_error *err)
{
	struct done_frame frame = { grade->counters, head_of(&grade->lateness_ns),
				    head_of(&grade->latency_ns), grade->finish, "" };
	int ret;

	mt_copy_text(frame.why, sizeof(frame.why), grade->why.text);
	ret = mt_channel_send(channel, MT_FRAME_DONE, &frame, sizeof(frame), err);
	if (!ret)
		ret = send_buckets(channel, &grade->lateness_ns, err);
	return ret ? ret : send_buckets(channel, &grade->latency_ns, err);
}

static int receive_hist(struct mt_channel *channel, const struct hist_head *head,
			struct mt_hist *hist, struct mt_error *err)
{
	const uint32_t buckets = mt_hist_bucket(UINT64_MAX) + 1;
	int ret;

	if (head->first > buckets || head->used > buckets - head->first || head->min > head->max)
		return mt_channel_nonsense(channel, "a histogram is out of range", err);
	if (!head->used)
		return 0;
	*hist = (struct mt_hist){ .min = head->min,
				  .max = head->max,
				  .first = head->first,
				  .used = head->used,
				  .buckets = calloc(head->used, sizeof(uint64_t)) };
	if (!hist->buckets)
		return mt_fail_memory(err);
	ret = mt_channel_receive_array(channel, hist->buckets, head->used * sizeof(uint64_t), err);
	for (uint32_t i = 0; i < head->used && !ret; i++) {
		if (hist->buckets[i] >> 48)
			return mt_channel_nonsense(channel, "a histogram is out of range", err);
		hist->count += hist->buckets[i];
	}
	return ret;
}

static int take_done(struct mt_channel *channel, struct mt_grade *grade, struct mt_error *err)
{
	struct done_frame frame;
	int ret;

	if (channel->size != sizeof(frame))
		return mt_channel_nonsense(channel, "its result has the wrong length", err);
	memcpy(&frame, channel->body, sizeof(frame));
	if (frame.finish > MT_BROKEN)
		return mt_channel_nonsense(channel, "its result is out of range", err);
	grade->counters = frame.counters;
	grade->finish = (enum mt_finish)frame.finish;
	if (channel->in_process)
		mt_error_set(&grade->why, "%.*s", WHY_BYTES, frame.why);
	else
		mt_error_set(&grade->why, "at the peer %s: %.*s", channel->name, WHY_BYTES,
			     frame.why);
	ret = receive_hist(channel, &frame.lateness, &grade->lateness_ns, err);
	if (!ret)
		ret = receive_hist(channel, &frame.latency, &grade->latency_ns, err);
	return ret ? ret : MT_NEWS_DONE;
}

int mt_protocol_receive_news(struct mt_channel *channel, size_t rq_count, struct mt_status *status,
			     struct mt_grade *grade, struct mt_error *err)
{
	const int ret = mt_channel_receive(channel, err);

	if (ret)
		return ret;
	if (channel->type == MT_FRAME_WAIT)
		return MT_NEWS_NONE;
	if (channel->type == MT_FRAME_STATUS)
		return take_status(channel, rq_count, status, err);
	if (channel->type == MT_FRAME_DONE)
		return take_done(channel, grade, err);
	return mt_channel_nonsense(channel, "a message came out of turn", err);
}
