/* One trace file that is written live: it is claimed at once, and filled from its first record. */
#ifndef MT_CAPTURE_COLLECTOR_TRACE_FILE_H
#define MT_CAPTURE_COLLECTOR_TRACE_FILE_H

#include "base/outfile.h"
#include "trace/writer.h"

struct mt_part {
	struct mt_outfile file;
	struct mt_writer *writer;
	bool keep_payload;
	bool is_open;
	uint64_t bytes, entries; /* on disk */
};

int mt_part_open(struct mt_part *part, const char *path, bool replace, bool keep_payload,
		 struct mt_error *err);
int mt_part_add(struct mt_part *part, const struct mt_record *record, struct mt_error *err);
int mt_part_flush(struct mt_part *part, struct mt_error *err);
/* Whatever fails, what is on disk stays, unless that is no record at all. */
int mt_part_close(struct mt_part *part, struct mt_error *err);
void mt_part_discard(struct mt_part *part);

#endif
