#include "analyze/blame/samples.h"

/* As the step from that of the sample before. */
static void code_balance(struct mt_codec *codec, struct mt_balance *balance,
			 struct mt_balance *before)
{
	before->messages += mt_code_number(codec, balance->messages - before->messages, UINT64_MAX);
	before->bulk_bytes +=
		mt_code_number(codec, balance->bulk_bytes - before->bulk_bytes, UINT64_MAX);
	*balance = *before;
}

void mt_code_silence_range(struct mt_codec *codec, struct mt_silence_range *range)
{
	struct mt_silence_sample before = { 0 };

	MT_CODE(codec, range->count, MT_CODED_COUNT_MAX >> 16);
	range->sample_count = mt_code_length(codec, range->sample_count,
					     MT_MIN(range->count, MT_RANGE_SAMPLES_MAX));
	for (size_t i = 0; i < range->sample_count; i++) {
		struct mt_silence_sample *sample = &range->samples[i];

		sample->at_ns = mt_code_step(codec, sample->at_ns, &before.at_ns);
		MT_CODE_LENGTHS_NS(codec, &sample->waited_ns, &sample->own_ns,
				   &sample->unanswered_ns, &sample->lay_ns);
		code_balance(codec, &sample->in, &before.in);
		code_balance(codec, &sample->out, &before.out);
		MT_CODE(codec, sample->bytes, UINT32_MAX);
		MT_CODE(codec, sample->largest_bytes, UINT32_MAX);
		MT_CODE(codec, sample->action, MT_ACTION_POLL);
		MT_CODE_FLAGS(codec, &sample->may_be_wait, &sample->answers_writer);
	}
}

static void code_transfers(struct mt_codec *codec, struct mt_transfers *transfers)
{
	int64_t previous_ns = 0;

	MT_CODE_COUNTS(codec, &transfers->count);
	for (size_t i = 0; i < MT_MIN(transfers->count, MT_TRANSFERS_KEPT); i++) {
		struct mt_transfer *transfer = &transfers->latest[i];

		transfer->done_ns = mt_code_step(codec, transfer->done_ns, &previous_ns);
		MT_CODE_LENGTHS_NS(codec, &transfer->length_ns);
		MT_CODE_COUNTS(codec, &transfer->bytes);
	}
}

void mt_code_connection_samples(struct mt_codec *codec, struct mt_connection_samples *samples)
{
	struct mt_write_sample before = { 0 };
	size_t count;

	MT_CODE_FLAGS(codec, &samples->peer_was_read);
	MT_CODE_LENGTHS_NS(codec, &samples->message_waits_ns, &samples->completion_waits_ns);
	MT_CODE_COUNTS(codec, &samples->data_receives);
	code_transfers(codec, &samples->bare);
	code_transfers(codec, &samples->sends);
	mt_code_message_times(codec, &samples->sent);
	mt_code_message_times(codec, &samples->received);
	count = mt_code_length(codec, samples->writes.count, UINT16_MAX);
	samples->writes.count =
		mt_codec_got(codec, mt_vec_reserve(&samples->writes, count)) ? count : 0;
	for (size_t i = 0; i < samples->writes.count; i++) {
		struct mt_write_sample *write = &samples->writes.items[i];

		write->arrived_ns = mt_code_step(codec, write->arrived_ns, &before.arrived_ns);
		MT_CODE_LENGTHS_NS(codec, &write->sooner_ns);
		code_balance(codec, &write->sent, &before.sent);
		MT_CODE(codec, write->bytes, UINT32_MAX);
	}
}
