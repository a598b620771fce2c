#include "capture/pcap/reader.h"

#include <stdio.h>
#include <stdlib.h>

#include "capture/pcap/assembler.h"

bool mt_pcap_probe(const uint8_t *bytes, size_t size)
{
	/* Microseconds, nanoseconds, and the variant with longer packet headers. */
	static const uint32_t magics[] = { 0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34 };
	enum {
		PCAPNG_SECTION = 0x0a0d0d0a,
		PCAPNG_BYTE_ORDER = 0x1a2b3c4d
	};

	if (size < 4)
		return false;
	for (size_t i = 0; i < MT_COUNT(magics); i++)
		if (mt_le32(bytes) == magics[i] || mt_be32(bytes) == magics[i])
			return true;
	return size >= 12 && mt_le32(bytes) == PCAPNG_SECTION &&
	       (mt_le32(bytes + 8) == PCAPNG_BYTE_ORDER || mt_be32(bytes + 8) == PCAPNG_BYTE_ORDER);
}

#if MT_WITH_PCAP

#include <pcap/pcap.h>
#include <stdio_ext.h>

#ifndef DLT_LINUX_SLL2
#define DLT_LINUX_SLL2 276
#endif

static const struct {
	int link_type;
	enum mt_framing framing;
} framings[] = {
	{ DLT_EN10MB, MT_FRAMING_ETHERNET },
	{ DLT_LINUX_SLL, MT_FRAMING_COOKED },
	{ DLT_LINUX_SLL2, MT_FRAMING_COOKED_2 },
	{ DLT_ERF, MT_FRAMING_ERF },
	{ DLT_INFINIBAND, MT_FRAMING_INFINIBAND },
	{ DLT_RAW, MT_FRAMING_IP },
	{ DLT_IPV4, MT_FRAMING_IP },
	{ DLT_IPV6, MT_FRAMING_IP },
};

struct reader {
	struct mt_source source;
	struct mt_stream *stream;
	struct mt_assembler *assembler;
	pcap_t *pcap;
	struct mt_captured_frame frame;
	int stream_status; /* a failure of the stream, which libpcap cannot pass on */
	struct mt_error stream_error;
	bool ended;
	char buffer[65536];
};

/* libpcap cannot resume in the middle of a packet, so a followed file is waited for here. */
static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
	struct reader *reader = cookie;
	ssize_t got;

	do
		got = mt_stream_read(reader->stream, buffer, size, &reader->stream_error);
	while (got == -EAGAIN);
	if (got >= 0)
		return got;
	reader->stream_status = (int)got;
	return -1;
}

static int name_input(const struct reader *reader, int ret, struct mt_error *err)
{
	return ret ? mt_fail(err, -ret, "%s: %s", mt_stream_name(reader->stream), err->text) : 0;
}

static int finish(struct reader *reader, bool damaged, struct mt_error *err)
{
	const char *cut = mt_stream_damage(reader->stream);

	reader->ended = true;
	if (reader->stream_status == -ESTALE)
		cut = "the file was replaced";
	else if (reader->stream_status)
		return mt_fail(err, -reader->stream_status, "%s", reader->stream_error.text);
	else if (!cut && damaged)
		cut = pcap_geterr(reader->pcap);
	/*
	 * libpcap says "an interface has a type 1 different from the type of the first interface".
	 */
	if (cut && !reader->frame.number && strstr(cut, "the first interface"))
		return mt_fail(
			err, ENOTSUP,
			"%s: libpcap cannot read this pcapng file: %s; capture one interface at a time, or give the files that were merged into it",
			mt_stream_name(reader->stream), cut);
	return name_input(reader,
			  mt_assembler_finish(reader->assembler, reader->frame.framing, cut, err),
			  err);
}

static int read_frame(struct reader *reader, struct mt_error *err)
{
	struct mt_captured_frame *frame = &reader->frame;
	struct pcap_pkthdr *header;
	const int got = pcap_next_ex(reader->pcap, &header, &frame->bytes);

	if (got != 1)
		return finish(reader, got != PCAP_ERROR_BREAK, err);
	frame->size = header->caplen;
	frame->number++;
	/*
	 * The file's seconds are unsigned, and tv_usec holds the nanoseconds that were asked for.
	 */
	frame->time_ns =
		(uint32_t)header->ts.tv_sec * (uint64_t)MT_NS_PER_S + (uint32_t)header->ts.tv_usec;
	return name_input(reader, mt_assembler_push(reader->assembler, frame, err), err);
}

static int next(struct mt_source *source, const struct mt_record **record, struct mt_error *err)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	while (!(*record = mt_assembler_take(reader->assembler))) {
		int ret;

		if (reader->ended)
			return 0;
		ret = read_frame(reader, err);
		if (ret)
			return ret;
	}
	return 1;
}

static void close_reader(struct mt_source *source)
{
	struct reader *reader = MT_CONTAINER(source, struct reader, source);

	if (reader->pcap)
		pcap_close(reader->pcap);
	mt_assembler_free(reader->assembler);
	free(reader);
}

static int open_file(struct reader *reader, struct mt_error *err)
{
	FILE *file = fopencookie(reader, "r", (cookie_io_functions_t){ .read = read_stream });
	char reason[PCAP_ERRBUF_SIZE];

	if (!file)
		return mt_fail_memory(err);
	setvbuf(file, reader->buffer, _IOFBF, sizeof(reader->buffer));
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	reader->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, reason);
	if (reader->pcap)
		return 0;
	fclose(file);
	return mt_fail(err, EBADMSG, "the header of this packet capture cannot be read: %s",
		       reader->stream_status ? reader->stream_error.text : reason);
}

static int choose_framing(struct reader *reader, struct mt_error *err)
{
	const int link_type = pcap_datalink(reader->pcap);
	const char *name = pcap_datalink_val_to_name(link_type);

	for (size_t i = 0; i < MT_COUNT(framings); i++) {
		if (framings[i].link_type == link_type) {
			reader->frame.framing = framings[i].framing;
			return 0;
		}
	}
	return mt_fail(
		err, EBADMSG,
		"its packets are of link type %d (%s); those that can be read are Ethernet, Linux cooked, ERF, InfiniBand and raw IP",
		link_type, name ? name : "unknown");
}

int mt_pcap_open(struct mt_stream *stream, const struct mt_source_context *context,
		 struct mt_source **source, struct mt_error *err)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	int ret;

	if (!reader)
		return mt_fail_memory(err);
	reader->source = (struct mt_source){ .next = next, .close = close_reader };
	reader->stream = stream;
	ret = open_file(reader, err);
	if (!ret)
		ret = choose_framing(reader, err);
	if (!ret)
		ret = mt_assembler_new(context, &reader->assembler, err);
	if (ret) {
		ret = name_input(reader, ret, err);
		close_reader(&reader->source);
		return ret;
	}
	*source = &reader->source;
	return 0;
}

#else

int mt_pcap_open(struct mt_stream *stream, const struct mt_source_context *context,
		 struct mt_source **source, struct mt_error *err)
{
	(void)context;
	(void)source;
	return mt_fail(
		err, ENOTSUP,
		"%s is a packet capture, and mlx5trace was built without libpcap; install libpcap-dev (libpcap-devel) and build it again",
		mt_stream_name(stream));
}

#endif
