#include "capture/collector/trace_file.h"

#include <unistd.h>

#include "base/writer_lock.h"

#define TRACE_MODE 0600

int mt_live_file_open(struct mt_live_file *live, const char *path, bool replace, bool keep_payload,
		      struct mt_error *err)
{
	*live = (struct mt_live_file){ .keep_payload = keep_payload };

	const int ret = mt_outfile_claim(&live->file, path, TRACE_MODE, replace, err);

	live->is_open = !ret;
	return ret;
}

int mt_live_file_begin(struct mt_live_file *live, const char *path, bool is_hidden,
		       bool keep_payload, struct mt_error *err)
{
	*live = (struct mt_live_file){ .keep_payload = keep_payload, .is_hidden = is_hidden };

	int ret = mt_outfile_open(&live->file, path, TRACE_MODE, true, err);

	if (ret)
		return ret;
	live->is_open = true;
	mt_writer_lock_take(live->file.fd);
	ret = mt_live_file_start(live, err);
	if (!ret && !is_hidden)
		ret = mt_outfile_publish(&live->file, err);
	if (ret)
		mt_live_file_discard(live);
	return ret;
}

int mt_live_file_show(struct mt_live_file *live, const char *path, struct mt_error *err)
{
	mt_copy_text(live->file.path, sizeof(live->file.path), path);
	live->is_hidden = false;
	return mt_outfile_publish(&live->file, err);
}

/* Notes what has reached the disk. */
static void note_written(struct mt_live_file *live)
{
	const struct mt_writer_totals *totals = mt_writer_totals(live->writer);

	if (totals->blocks) {
		live->bytes = totals->bytes;
		live->entries = totals->written_entries;
	}
}

int mt_live_file_start(struct mt_live_file *live, struct mt_error *err)
{
	return mt_writer_open(live->file.fd, live->file.path, live->keep_payload, &live->writer,
			      err);
}

void mt_live_file_use_pool(struct mt_live_file *live, struct mt_pool *pool)
{
	if (live->writer)
		mt_writer_use_pool(live->writer, pool);
}

int mt_live_file_flush(struct mt_live_file *live, struct mt_error *err)
{
	const int ret = live->writer ? mt_writer_flush(live->writer, err) : 0;

	if (ret || !live->writer)
		return ret;
	note_written(live);
	/* An earlier trace is replaced only once this one has entries, or is finished. */
	return live->entries && !live->is_hidden ? mt_outfile_publish(&live->file, err) : 0;
}

int mt_live_file_finish(struct mt_live_file *live, struct mt_error *err)
{
	if (!live->writer || live->is_finished)
		return 0;
	live->is_finished = true;

	const int ret = mt_writer_finish(live->writer, err);

	note_written(live);
	return ret;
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
	const int ret = mt_live_file_finish(live, err);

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
