/* A pcap or pcapng file as a source of records. */
#ifndef MT_CAPTURE_PCAP_READER_H
#define MT_CAPTURE_PCAP_READER_H

#include "base/stream.h"
#include "trace/source.h"

/* Whether a file that starts with these bytes is a packet capture. */
bool mt_pcap_probe(const uint8_t *bytes, size_t size);
/* The caller keeps the stream. In a build without libpcap this fails, and says so. */
int mt_pcap_open(struct mt_stream *stream, const struct mt_source_context *context,
		 struct mt_source **source, struct mt_error *err);

#endif
