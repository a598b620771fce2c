/* One process's share of a join, as a summary holds it (docs/summary-format.md). */
#ifndef MT_DECODE_PART_H
#define MT_DECODE_PART_H

#include "decode/codec.h"
#include "decode/join/join.h"
#include "decode/request_ref.h"

/* All zero is empty. The last two lists are in order of index. */
struct mt_part {
	MT_VEC(const struct mt_origin *) origins;
	MT_VEC(const struct mt_queue *) queues;
	MT_VEC(const struct mt_connection *) connections;
	const struct mt_process *process; /* set by mt_join_load() */
};

/* Each stands for a member of the part by its place in that list. Anything else loads as NULL. */
const struct mt_origin *mt_code_origin(struct mt_codec *codec, const struct mt_part *part,
				       const struct mt_origin *origin);
const struct mt_queue *mt_code_queue(struct mt_codec *codec, const struct mt_part *part,
				     const struct mt_queue *queue);
const struct mt_connection *mt_code_connection(struct mt_codec *codec, const struct mt_part *part,
					       const struct mt_connection *connection);
/* Without its addresses and keys. */
void mt_code_request_ref(struct mt_codec *codec, const struct mt_part *part,
			 struct mt_request_ref *ref);
void mt_part_free(struct mt_part *part);

/* The process with its queues and connections, but not their peers. */
void mt_join_save(const struct mt_join *join, const struct mt_part *part, struct mt_codec *codec);
/*
 * Into a join that takes no records. The part has its origins, and gets the rest. A limit that is
 * met is the result; other failures are the codec's.
 */
int mt_join_load(struct mt_join *join, struct mt_part *part, struct mt_codec *codec,
		 struct mt_error *err);
/* After the last part: pairs the connections as their records would have. */
int mt_join_end_loading(struct mt_join *join, uint64_t start_ns, const struct mt_join_notes *notes,
			struct mt_error *err);

#endif
