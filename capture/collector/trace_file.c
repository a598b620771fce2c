#include "capture/collector/trace_file.h"

#include <unistd.h>

#define TRACE_MODE 0600

int mt_part_open(struct mt_part *part, const char *path, bool replace, bool keep_payload,
		 struct mt_error *err)
{
	*part = (struct mt_part){ .keep_payload = keep_payload };

	const int ret = mt_outfile_open(&part->file, path, TRACE_MODE, replace, err);

	part->is_open = !ret;
	return ret;
}

/* Notes what has reached the disk, after a write that succeeded. */
static void note_written(struct mt_part *part)
{
	const struct mt_writer_totals *totals = mt_writer_totals(part->writer);

	if (totals->bytes != part->bytes && totals->blocks) {
		part->bytes = totals->bytes;
		part->entries = totals->entries;
	}
}

int mt_part_add(struct mt_part *part, const struct mt_record *record, struct mt_error *err)
{
	int ret = 0;

	if (mt_unlikely(!part->writer))
		ret = mt_writer_open(part->file.fd, part->file.path, part->keep_payload,
				     &part->writer, err);
	if (!ret)
		ret = mt_writer_add(part->writer, record, err);
	if (!ret)
		note_written(part);
	return ret;
}

int mt_part_flush(struct mt_part *part, struct mt_error *err)
{
	const int ret = part->writer ? mt_writer_flush(part->writer, err) : 0;

	if (ret || !part->writer)
		return ret;
	note_written(part);
	/* An earlier trace gives way only to one that has traffic in it, or is finished. */
	return part->entries ? mt_outfile_publish(&part->file, err) : 0;
}

void mt_part_discard(struct mt_part *part)
{
	if (!part->is_open)
		return;
	mt_writer_free(part->writer);
	mt_outfile_discard(&part->file);
	*part = (struct mt_part){ 0 };
}

int mt_part_close(struct mt_part *part, struct mt_error *err)
{
	struct mt_error later;
	int ret = part->writer ? mt_writer_finish(part->writer, err) : 0;

	if (!ret && part->writer)
		note_written(part);
	if (!part->bytes || (ret && !part->entries && part->file.temporary[0])) {
		mt_part_discard(part);
		return ret;
	}
	mt_writer_free(part->writer);
	part->writer = NULL;
	part->is_open = false;
	part->file.created = false; /* so that a failure does not remove it */

	const int closed = mt_outfile_commit(&part->file, ret ? &later : err);

	return ret ? ret : closed;
}
