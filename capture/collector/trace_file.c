#include "capture/collector/trace_file.h"

#include <unistd.h>

#define TRACE_MODE 0600

int mt_live_file_open(struct mt_live_file *live, const char *path, bool replace, bool keep_payload,
		      struct mt_error *err)
{
	*live = (struct mt_live_file){ .keep_payload = keep_payload };

	const int ret = mt_outfile_claim(&live->file, path, TRACE_MODE, replace, err);

	live->is_open = !ret;
	return ret;
}

/* Notes what has reached the disk, after a write that succeeded. */
static void note_written(struct mt_live_file *live)
{
	const struct mt_writer_totals *totals = mt_writer_totals(live->writer);

	if (totals->bytes != live->bytes && totals->blocks) {
		live->bytes = totals->bytes;
		live->entries = totals->entries;
	}
}

int mt_live_file_add(struct mt_live_file *live, const struct mt_record *record,
		     struct mt_error *err)
{
	int ret = 0;

	if (mt_unlikely(!live->writer))
		ret = mt_writer_open(live->file.fd, live->file.path, live->keep_payload,
				     &live->writer, err);
	if (!ret)
		ret = mt_writer_add(live->writer, record, err);
	if (!ret)
		note_written(live);
	return ret;
}

int mt_live_file_flush(struct mt_live_file *live, struct mt_error *err)
{
	const int ret = live->writer ? mt_writer_flush(live->writer, err) : 0;

	if (ret || !live->writer)
		return ret;
	note_written(live);
	/* An earlier trace is replaced only once this one has entries, or is finished. */
	return live->entries ? mt_outfile_publish(&live->file, err) : 0;
}

void mt_live_file_discard(struct mt_live_file *live)
{
	if (!live->is_open)
		return;
	mt_writer_free(live->writer);
	mt_outfile_discard(&live->file);
	*live = (struct mt_live_file){ 0 };
}

int mt_live_file_close(struct mt_live_file *live, struct mt_error *err)
{
	struct mt_error later;
	int ret = live->writer ? mt_writer_finish(live->writer, err) : 0;

	if (!ret && live->writer)
		note_written(live);
	if (!live->bytes || (ret && !live->entries && live->file.is_pending)) {
		mt_live_file_discard(live);
		return ret;
	}
	mt_writer_free(live->writer);
	live->writer = NULL;
	live->is_open = false;
	live->file.created = false; /* so that a failure does not remove it */

	const int closed = mt_outfile_commit(&live->file, ret ? &later : err);

	return ret ? ret : closed;
}
