#include "capture/input.h"

#include "capture/log/reader.h"
#include "capture/pcap/reader.h"
#include "capture/sniff.h"
#include "trace/reader.h"

int mt_input_open(struct mt_stream *stream, const struct mt_source_context *context,
		  struct mt_source **source, struct mt_error *err)
{
	const uint8_t *head;
	const ssize_t size = mt_stream_peek(stream, MT_TRACE_SNIFF_BYTES, &head, err);

	if (size < 0)
		return (int)size;
	if (!size && mt_stream_damage(stream))
		return mt_fail(err, EBADMSG, "%s: %s", mt_stream_name(stream),
			       mt_stream_damage(stream));
	if (mt_trace_sniff(head, (size_t)size) || (!size && mt_stream_is_growing(stream)))
		return mt_trace_open(stream, context, source, err);
	if (mt_pcap_probe(head, (size_t)size))
		return mt_pcap_open(stream, context, source, err);

	/* The first read gives enough for this, and a short log in a pipe must not wait for more.
	 */
	const int ret = mt_refuse_archive(mt_stream_name(stream), head, (size_t)size, err);

	return ret ? ret : mt_log_open(stream, context, source, err);
}
