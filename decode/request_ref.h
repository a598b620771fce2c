/* A copy of the main fields of a request, for messages that name it after it has retired. */
#ifndef MT_DECODE_REQUEST_REF_H
#define MT_DECODE_REQUEST_REF_H

#include "base/text.h"
#include "decode/request.h"

struct mt_request_ref {
	const struct mt_origin *origin;
	struct mt_work work;
	struct mt_sge sge; /* the first, if work.sge_count */
	uint64_t sequence, wr_id;
	int64_t post_ns, latency_ns;
	uint32_t number; /* of its QP or SRQ */
	uint32_t tid;
	uint8_t outcome; /* enum mt_outcome */
	uint8_t status;
	bool has_wr_id, in_srq;
	bool posted; /* false if it is known only from its completion */
};

void mt_request_ref_take(struct mt_request_ref *ref, const struct mt_request *request);

/* "RDMA_WRITE of 4096 bytes (QP 0x1a, index 5, wr_id 0x7)" */
void mt_append_request(struct mt_text *sentence, const struct mt_request_ref *ref);
/* ", local 0x7f00 lkey 0x12, remote 0x7e00 rkey 0x34" */
void mt_append_buffers(struct mt_text *sentence, const struct mt_request_ref *ref);
/* Both, with its time and outcome. */
void mt_append_request_fully(struct mt_text *sentence, const struct mt_request_ref *ref);
/* " on node3 pid 4711 mlx5_0", or nothing if the origin has no label. */
void mt_append_origin(struct mt_text *sentence, const struct mt_origin *origin);
/* " at 1.250113 s", or nothing for MT_NO_TIME. */
void mt_append_time(struct mt_text *sentence, int64_t ns);

#endif
