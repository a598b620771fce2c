/* Frames in; MT_WIRE_MESSAGE, MT_WIRE_EVENT and MT_LOSS records out. It needs no libpcap. */
#ifndef MT_CAPTURE_PCAP_ASSEMBLER_H
#define MT_CAPTURE_PCAP_ASSEMBLER_H

#include "capture/pcap/packet.h"
#include "trace/source.h"

struct mt_assembler;

int mt_assembler_new(const struct mt_source_context *context, struct mt_assembler **assembler,
		     struct mt_error *err);
/* Take all that is ready before each push, or memory is not bounded. */
int mt_assembler_push(struct mt_assembler *assembler, const struct mt_captured_frame *frame,
		      struct mt_error *err);
/*
 * Makes all the rest ready, and tells the user what was left out. cut says why the capture ends
 * early, or is NULL. A capture without any RDMA packet is an error.
 */
int mt_assembler_finish(struct mt_assembler *assembler, enum mt_framing framing, const char *cut,
			struct mt_error *err);
/* The next record that is ready, valid until the next call; or NULL. */
const struct mt_record *mt_assembler_take(struct mt_assembler *assembler);
void mt_assembler_free(struct mt_assembler *assembler);

#endif
