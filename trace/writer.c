#include "trace/writer.h"

#include "base/crc32c.h"
#include "base/out.h"
#include "trace/encoder.h"
#include "trace/index/store.h"

struct mt_writer {
	int fd;
	const char *name;
	bool keep_payload;
	struct mt_encoder *current; /* takes the records */
	struct mt_encoder *other; /* NULL until there is a pool */
	struct mt_pool *pool;
	struct mt_pool *other_pool; /* NULL unless the other has a block that is not written yet */
	uint64_t other_entries; /* up to that block's end */
	uint64_t ended_records;
	struct mt_index_store index;
	struct mt_writer_totals totals;
	int failure;
	struct mt_error failure_text;
};

static int fail(struct mt_writer *writer, int code, struct mt_error *err)
{
	if (!writer->failure) {
		writer->failure = code;
		mt_error_set(&writer->failure_text, "cannot write %s: %s", writer->name,
			     strerror(-code));
	}
	*err = writer->failure_text;
	return writer->failure;
}

static int write_bytes(struct mt_writer *writer, const void *bytes, size_t size,
		       struct mt_error *err)
{
	const int ret = mt_write_all(writer->fd, bytes, size);

	if (ret)
		return fail(writer, ret, err);
	writer->totals.bytes += size;
	return 0;
}

int mt_writer_open(int fd, const char *name, bool keep_payload, struct mt_writer **result,
		   struct mt_error *err)
{
	struct mt_file_header header = { .version = MT_FORMAT_VERSION };
	struct mt_writer *writer = calloc(1, sizeof(*writer));
	int ret;

	if (!writer)
		return mt_fail_memory(err);
	writer->fd = fd;
	writer->name = name;
	writer->keep_payload = keep_payload;
	writer->current = mt_encoder_new(keep_payload);
	memcpy(header.magic, MT_FILE_MAGIC, sizeof(header.magic));
	header.crc = mt_crc32c(&header, offsetof(struct mt_file_header, crc));
	if (writer->current && mt_index_store_init(&writer->index))
		ret = write_bytes(writer, &header, sizeof(header), err);
	else
		ret = mt_fail_memory(err);
	if (ret) {
		mt_writer_free(writer);
		return ret;
	}
	*result = writer;
	return 0;
}

void mt_writer_free(struct mt_writer *writer)
{
	if (!writer)
		return;
	if (writer->other_pool)
		mt_pool_wait(writer->other_pool, &writer->other->task);
	mt_encoder_free(writer->current);
	mt_encoder_free(writer->other);
	mt_index_store_free(&writer->index);
	free(writer);
}

void mt_writer_use_pool(struct mt_writer *writer, struct mt_pool *pool)
{
	writer->pool = pool;
}

static int write_block(struct mt_writer *writer, const struct mt_encoder *encoder, uint64_t entries,
		       struct mt_error *err)
{
	const int ret = encoder->block.count ? write_bytes(writer, encoder->block.items,
							   encoder->block.count, err) :
					       fail(writer, -ENOMEM, err);

	if (ret)
		return ret;
	mt_index_store_note(&writer->index, encoder->block.items);
	writer->totals.blocks++;
	writer->totals.written_entries = entries;
	return 0;
}

static int write_other(struct mt_writer *writer, struct mt_error *err)
{
	if (!writer->other_pool)
		return 0;
	mt_pool_wait(writer->other_pool, &writer->other->task);
	writer->other_pool = NULL;
	return write_block(writer, writer->other, writer->other_entries, err);
}

/* For all the blocks that have ended. */
static int write_index(struct mt_writer *writer, struct mt_error *err)
{
	const struct mt_index_store *index = &writer->index;
	struct mt_block_header header = { .type = MT_BLOCK_INDEX,
					  .records_before = writer->ended_records };
	int ret = write_other(writer, err);

	header.raw_bytes = ret ? 0 : mt_index_store_take(&writer->index);
	if (!header.raw_bytes)
		return ret;
	header.stored_bytes = (uint32_t)index->stored.count;
	mt_block_header_seal(&header, index->stored.items);
	ret = write_bytes(writer, &header, sizeof(header), err);
	return ret ? ret : write_bytes(writer, index->stored.items, index->stored.count, err);
}

/* With a pool, the block is only handed over. It is written before the next one ends. */
static int end_block(struct mt_writer *writer, struct mt_pool *pool, struct mt_error *err)
{
	struct mt_encoder *ended = writer->current;
	int ret = mt_index_store_is_due(&writer->index) ? write_index(writer, err) : 0;

	if (ret)
		return ret;
	mt_index_store_end_block(&writer->index, mt_packer_count(ended->packer));
	ended->records_before = writer->ended_records;
	writer->ended_records += mt_packer_count(ended->packer);
	if (pool && !writer->other)
		writer->other = mt_encoder_new(writer->keep_payload);
	if (!pool || !writer->other) {
		ended->task.run(&ended->task);
		ret = write_other(writer, err);
		return ret ? ret : write_block(writer, ended, writer->totals.entries, err);
	}
	ret = write_other(writer, err);
	if (ret)
		return ret;
	writer->current = writer->other;
	writer->other = ended;
	writer->other_pool = pool;
	writer->other_entries = writer->totals.entries;
	mt_pool_submit(pool, &ended->task);
	return 0;
}

int mt_writer_flush(struct mt_writer *writer, struct mt_error *err)
{
	if (writer->failure)
		return fail(writer, writer->failure, err);
	return mt_packer_count(writer->current->packer) ? end_block(writer, NULL, err) :
							  write_other(writer, err);
}

int mt_writer_add(struct mt_writer *writer, const struct mt_record *record, struct mt_error *err)
{
	if (mt_unlikely(writer->failure))
		return fail(writer, writer->failure, err);

	const int is_full = mt_packer_add(writer->current->packer, record);

	if (mt_unlikely(is_full == -EINVAL))
		return mt_fail(err, EINVAL, "a record of kind %u cannot have %u bytes",
			       record->kind, record->size);
	if (mt_unlikely(is_full < 0))
		return fail(writer, -ENOMEM, err);
	if (mt_likely(mt_kind_is_entry(record->kind)))
		writer->totals.entries++;
	else
		writer->totals.objects++;
	mt_indexer_add(writer->index.indexer, record);
	return mt_unlikely(is_full) ? end_block(writer, writer->pool, err) : 0;
}

int mt_writer_finish(struct mt_writer *writer, struct mt_error *err)
{
	int ret = mt_writer_flush(writer, err);
	struct mt_block_header end = { .type = MT_BLOCK_END,
				       .records_before = writer->ended_records };

	if (!ret)
		ret = write_index(writer, err);
	mt_block_header_seal(&end, NULL);
	return ret ? ret : write_bytes(writer, &end, sizeof(end), err);
}

const struct mt_writer_totals *mt_writer_totals(const struct mt_writer *writer)
{
	return &writer->totals;
}
