/*
 * Seeded properties of the file: records survive it, and damage costs only the blocks that it hits.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/pool.h"
#include "capture/spill.h"
#include "hw/plain_wqe.h"
#include "tests/unit/lib/unit.h"
#include "trace/format.h"
#include "trace/reader.h"
#include "trace/schema.h"
#include "trace/writer.h"

struct file {
	struct mt_origins origins;
	MT_VEC(uint64_t) digests; /* of each record */
	MT_VEC(size_t) block_ends;
	uint8_t *bytes;
	size_t size;
};

struct reading {
	MT_VEC(uint64_t) digests;
	uint64_t losses, lost_records;
	int ret;
	struct mt_error err;
};

static uint64_t digest(const struct mt_record *record)
{
	const uint64_t words[] = {
		record->host_ns,    record->wr_id,
		record->position,   record->number,
		record->generation, record->tid,
		record->flags,	    record->kind,
		record->qp_type,    mt_hash(record->origin, offsetof(struct mt_origin, index), 0),
	};

	return mt_hash(record->data, record->size, mt_hash(words, sizeof(words), 0));
}

/* queues sets how many streams there are; 0 gives wholly random records. */
static void make_record(struct file *file, uint64_t *seed, uint32_t queues, uint8_t *data,
			struct mt_record *record)
{
	struct mt_origin like = {
		.host = "node", .pid = unit_random(seed) % 3, .rank = -1, .method = MT_BY_RINGS
	};
	const uint64_t noise = queues ? 0xff : UINT64_MAX;
	struct mt_error err;

	*record = (struct mt_record){ .data = data, .flags = unit_random(seed) & MT_STORED_FLAGS };
	assert_int_equal(mt_origins_intern(&file->origins, &like, &record->origin, &err), 0);
	do {
		const uint64_t size_max = unit_random(seed) % 50 ? 200 : MT_RECORD_BYTES_MAX;

		record->kind = (uint8_t)(unit_random(seed) %
					 (queues || *seed & 16 ? MT_RECV_WQE : MT_KIND_COUNT));
		record->size = (uint32_t)(queues ? 64 : unit_random(seed) % (size_max + 1));
		record->size &= record->kind <= MT_SEND_WQE ? ~15U : ~0U;
	} while (!mt_record_size_ok(record->kind, record->size));
	memset(data, 0, record->size);
	for (size_t i = 0; i < (queues ? 3 : record->size); i++)
		data[queues ? 48 + unit_random(seed) % 8 : i] = (uint8_t)unit_random(seed);
	record->host_ns = record->flags & MT_HAS_HOST_TIME ? unit_random(seed) & noise : 0;
	record->wr_id = unit_random(seed) & noise;
	record->position = unit_random(seed) % 2 ? unit_random(seed) & noise : 0;
	record->number = (uint32_t)(queues ? unit_random(seed) % queues : unit_random(seed));
	record->generation = unit_random(seed) % 2;
	record->tid = (uint32_t)(unit_random(seed) & noise);
	record->qp_type = unit_random(seed) % MT_QP_TYPE_COUNT;
}

/* What write_file() lends its writer, during two thirds of the records. */
static struct mt_pool *writer_pool;

/* A block ends after every flush_every records, unless that is 0. */
static void write_file(struct file *file, uint64_t seed, size_t count, uint32_t queues,
		       size_t flush_every)
{
	const int fd = memfd_create("trace", 0);
	struct mt_writer *writer;
	struct mt_error err;

	*file = (struct file){ 0 };
	assert_int_equal(mt_writer_open(fd, "trace", true, &writer, &err), 0);
	for (size_t i = 1; i <= count; i++) {
		uint8_t data[MT_RECORD_BYTES_MAX];
		struct mt_record record;

		make_record(file, &seed, queues, data, &record);
		*mt_vec_push(&file->digests) = digest(&record);
		mt_writer_use_pool(writer, i / 5000 % 3 ? writer_pool : NULL);
		assert_int_equal(mt_writer_add(writer, &record, &err), 0);
		if (flush_every && i % flush_every == 0) {
			assert_int_equal(mt_writer_flush(writer, &err), 0);
			*mt_vec_push(&file->block_ends) = mt_writer_totals(writer)->bytes;
		}
	}
	assert_int_equal(mt_writer_finish(writer, &err), 0);
	file->size = mt_writer_totals(writer)->bytes;
	file->bytes = malloc(2 * file->size);
	assert_int_equal(pread(fd, file->bytes, 2 * file->size, 0), file->size);
	mt_writer_free(writer);
	close(fd);
}

static void free_file(struct file *file)
{
	mt_origins_free(&file->origins);
	free(file->digests.items);
	free(file->block_ends.items);
	free(file->bytes);
}

/* The result lasts until the next call. */
static const struct reading *read_bytes(struct file *file, const uint8_t *bytes, size_t size)
{
	static struct reading reading;
	const struct mt_source_context context = { .origins = &file->origins };
	const struct mt_record *record;
	struct mt_stream *stream;
	struct mt_source *source;

	reading.digests.count = reading.losses = reading.lost_records = 0;
	assert_true(mt_trace_sniff(bytes, MT_MIN(size, MT_TRACE_SNIFF_BYTES)));
	assert_int_equal(mt_stream_from_memory(bytes, size, "trace", &stream, &reading.err), 0);
	assert_int_equal(mt_trace_open(stream, &context, &source, &reading.err), 0);
	while ((reading.ret = source->next(source, &record, &reading.err)) == 1) {
		if (record->flags & MT_FOUND_NOW) {
			reading.losses++;
			reading.lost_records +=
				mt_le64(record->data + offsetof(struct mt_loss_data, entries));
		} else {
			*mt_vec_push(&reading.digests) = digest(record);
		}
	}
	source->close(source);
	mt_stream_close(stream);
	return &reading;
}

/* All the file's records, but for count of them from first on. */
static void expect_all_but(const struct file *file, const struct reading *reading, size_t first,
			   size_t count)
{
	assert_int_equal(reading->ret, 0);
	assert_int_equal(reading->digests.count, file->digests.count - count);
	for (size_t i = 0; i < reading->digests.count; i++)
		assert_int_equal(reading->digests.items[i],
				 file->digests.items[i < first ? i : i + count]);
}

static void any_records_survive(void **state)
{
	static const struct {
		size_t count;
		uint32_t queues;
	} shapes[] = { { 0, 0 },     { 1, 0 },	    { 33, 1 },	     { 3000, 0 },
		       { 60000, 0 }, { 140000, 2 }, { 70000, 10000 } };

	(void)state;
	for (size_t i = 0; i < MT_COUNT(shapes); i++) {
		const struct reading *reading;
		struct file file;

		write_file(&file, i, shapes[i].count, shapes[i].queues, 0);
		reading = read_bytes(&file, file.bytes, file.size);
		expect_all_but(&file, reading, 0, 0);
		assert_int_equal(reading->losses, 0);
		free_file(&file);
	}
}

static void expect_whole_through_spill(struct file *file, size_t files, bool has_scratch)
{
	struct mt_spill_store store = { .is_full = !has_scratch };
	const struct mt_source_context context = { .origins = &file->origins,
						   .spare_buffers = &store.spare_buffers };
	struct mt_spill spill = { 0 };
	const struct mt_record *record;
	struct mt_stream *stream;
	struct mt_source *source;
	struct mt_error err;

	assert_int_equal(mt_stream_from_memory(file->bytes, file->size, "trace", &stream, &err), 0);
	assert_int_equal(mt_trace_open(stream, &context, &source, &err), 0);
	for (size_t i = 0; i < file->digests.count; i++) {
		const struct mt_spill_request request = { source, source, files, false };

		if (spill.records_left) {
			assert_int_equal(mt_spill_next(&spill, &store, &record, &err), 1);
		} else {
			assert_int_equal(source->next(source, &record, &err), 1);
			assert_int_equal(mt_spill_block(&spill, &store, &request, &record, &err),
					 0);
		}
		assert_int_equal(digest(record), file->digests.items[i]);
	}
	assert_int_equal(spill.records_left, 0);
	assert_int_equal(source->next(source, &record, &err), 0);
	assert_int_equal(store.has_fd, has_scratch && files > 1);
	source->close(source);
	mt_stream_close(stream);
	mt_spill_free(&spill, &store);
	mt_spill_store_free(&store);
}

static void any_records_survive_a_spill(void **state)
{
	(void)state;
	for (uint32_t queues = 0; queues < 3; queues++) {
		struct file file;

		write_file(&file, queues, 5001, queues, 1000);
		expect_whole_through_spill(&file, 1, true);
		expect_whole_through_spill(&file, 65536, true);
		expect_whole_through_spill(&file, 65536, false);
		free_file(&file);
	}
}

static void portable_code_gives_the_same_bytes(void **state)
{
	struct file vector, portable;

	(void)state;
	write_file(&vector, 5, 5003, 3, 0);
	setenv("MLX5TRACE_PORTABLE", "1", 1);
	write_file(&portable, 5, 5003, 3, 0);
	expect_all_but(&vector, read_bytes(&vector, vector.bytes, vector.size), 0, 0);
	unsetenv("MLX5TRACE_PORTABLE");
	assert_int_equal(vector.size, portable.size);
	assert_memory_equal(vector.bytes, portable.bytes, vector.size);
	free_file(&vector);
	free_file(&portable);
}

enum {
	BLOCKS = 4,
	PER_BLOCK = 12
};

/* BLOCKS for the end block. */
static size_t block_at(const struct file *file, size_t offset)
{
	size_t block = 0;

	while (block < BLOCKS && offset >= file->block_ends.items[block])
		block++;
	return block;
}

static void a_cut_at_any_byte(void **state)
{
	struct file file;

	(void)state;
	write_file(&file, 11, BLOCKS * PER_BLOCK, 2, PER_BLOCK);
	for (size_t size = 1; size < file.size; size++) {
		const struct reading *reading = read_bytes(&file, file.bytes, size);
		const size_t whole = block_at(&file, size);

		expect_all_but(&file, reading, whole * PER_BLOCK, (BLOCKS - whole) * PER_BLOCK);
		assert_int_equal(reading->losses, 1);
	}
	free_file(&file);
}

static void expect_one_block_lost(const struct file *file, const struct reading *reading,
				  size_t offset)
{
	const size_t block = block_at(file, offset);
	const size_t lost =
		offset < sizeof(struct mt_file_header) || block == BLOCKS ? 0 : PER_BLOCK;
	const bool in_index =
		block == BLOCKS && offset < file->size - sizeof(struct mt_block_header);

	expect_all_but(file, reading, block * PER_BLOCK, lost);
	assert_in_range(reading->losses, !in_index, 1);
	assert_int_equal(reading->lost_records, lost);
}

static void any_byte_changed_or_dropped(void **state)
{
	uint64_t seed = 3;
	struct file file;

	(void)state;
	write_file(&file, 12, BLOCKS * PER_BLOCK, 2, PER_BLOCK);
	for (size_t at = 0; at < file.size; at++) {
		uint8_t *copy = memcpy(file.bytes + file.size, file.bytes, file.size);

		copy[at] ^= (uint8_t)(1 + unit_random(&seed) % 255);
		expect_one_block_lost(&file, read_bytes(&file, copy, file.size), at);
		if (at < MT_TRACE_SNIFF_BYTES)
			continue;
		memmove(copy + at, copy + at + 1, file.size - at - 1);
		expect_one_block_lost(&file, read_bytes(&file, copy, file.size - 1), at);
	}
	free_file(&file);
}

static void a_missing_block_is_noticed(void **state)
{
	struct file file;
	size_t from, to;

	(void)state;
	write_file(&file, 13, BLOCKS * PER_BLOCK, 2, PER_BLOCK);
	from = file.block_ends.items[0];
	to = file.block_ends.items[1];
	memmove(file.bytes + from, file.bytes + to, file.size - to);
	expect_one_block_lost(&file, read_bytes(&file, file.bytes, file.size - (to - from)), from);
	free_file(&file);
}

static void files_joined_with_cat(void **state)
{
	const struct reading *reading;
	struct file file;

	(void)state;
	write_file(&file, 14, BLOCKS * PER_BLOCK, 2, PER_BLOCK);
	memcpy(file.bytes + file.size, file.bytes, file.size);
	reading = read_bytes(&file, file.bytes, 2 * file.size);
	assert_int_equal(reading->digests.count, 2 * BLOCKS * PER_BLOCK);
	assert_int_equal(reading->losses, 0);

	memmove(file.bytes + file.block_ends.items[0] + 50, file.bytes + file.size, file.size);
	reading = read_bytes(&file, file.bytes, file.block_ends.items[0] + 50 + file.size);
	assert_int_equal(reading->digests.count, (1 + BLOCKS) * PER_BLOCK);
	assert_int_equal(reading->losses, 1);
	free_file(&file);
}

static void a_newer_version_is_refused(void **state)
{
	const struct reading *reading;
	struct file file;

	(void)state;
	write_file(&file, 15, 1, 1, 0);
	mt_put_le32(file.bytes + 8, MT_FORMAT_VERSION + 1);
	mt_put_le32(file.bytes + 12, mt_crc32c(file.bytes, 12));
	reading = read_bytes(&file, file.bytes, file.size);
	assert_int_equal(reading->ret, -ENOTSUP);
	assert_non_null(strstr(reading->err.text, "newer"));
	free_file(&file);
}

/* Or scrubbing, which keeps what the table names, would miss it. */
static void the_schema_names_every_member(void **state)
{
	(void)state;
	for (uint32_t kind = 0; kind < MT_KIND_COUNT; kind++) {
		const struct mt_schema *schema = mt_schema_of(kind);
		size_t end = 0;

		if (!schema)
			continue;
		/* All that may be left out is one reserved word. */
		for (const struct mt_member *member = schema->members; member->name; member++) {
			assert_in_range(member->at, end, end + 4);
			end = member->at + member->bytes;
		}
		assert_in_range(schema->bytes, end, end + 4);
	}
}

static void a_pool_gives_the_same_bytes(void **state)
{
	struct file alone, helped;

	(void)state;
	/* One queue has 12 streams, and so short blocks. A flush finds one in the pool, or none. */
	for (size_t flush_every = 0; flush_every <= 27000; flush_every += 13500) {
		write_file(&alone, 7, 60000, 1, flush_every);
		writer_pool = mt_pool_new(2);
		write_file(&helped, 7, 60000, 1, flush_every);
		mt_pool_free(writer_pool);
		writer_pool = NULL;
		assert_int_equal(helped.size, alone.size);
		assert_memory_equal(helped.bytes, alone.bytes, alone.size);
		assert_memory_equal(helped.block_ends.items, alone.block_ends.items,
				    alone.block_ends.count * sizeof(size_t));
		free_file(&alone);
		free_file(&helped);
	}
}

/* Random bytes, most with the outline of a write, read or send, or of a CQE that holds payload. */
static void make_entry_with_payload(uint64_t *seed, uint8_t *data, struct mt_record *record)
{
	static const uint8_t ops[] = { MT_OP_RDMA_WRITE, MT_OP_RDMA_WRITE_IMM, MT_OP_RDMA_READ,
				       MT_OP_SEND,	 MT_OP_SEND_IMM,       MT_OP_ATOMIC_FA };
	const uint32_t units = 1 + unit_random(seed) % 6, at = 16U << unit_random(seed) % 2;

	unit_fill(seed, data, 128);
	record->kind = unit_random(seed) % 4 ? MT_SEND_WQE : MT_CQE;
	record->size = record->kind == MT_CQE ? 64U << units % 2 : 16 * units;
	record->qp_type = unit_random(seed) % 2 ? unit_random(seed) % MT_QP_TYPE_COUNT : MT_QP_RC;
	if (record->kind == MT_CQE)
		return;
	data[3] = ops[unit_random(seed) % MT_COUNT(ops)];
	data[7] = (uint8_t)(unit_random(seed) % 8 ? units : units - 1);
	if (unit_random(seed) % 2)
		mt_put_be32(data + at, 1U << 31 | (record->size - at - unit_random(seed) % 24));
}

/* The packer leaves the payload out of common entries without calling those that zero it. */
static void payload_is_left_out_as_zeroing_would(void **state)
{
	const struct mt_origin like = { .rank = -1, .method = MT_BY_RINGS };
	const int fd = memfd_create("trace", 0);
	struct file file = { 0 };
	struct mt_writer *writer;
	struct mt_error err;
	uint64_t seed = 11, plain = 0;

	(void)state;
	assert_int_equal(mt_writer_open(fd, "trace", false, &writer, &err), 0);
	for (int i = 0; i < 30000; i++) {
		uint8_t data[128];
		struct mt_record record = { .data = data };

		assert_int_equal(mt_origins_intern(&file.origins, &like, &record.origin, &err), 0);
		make_entry_with_payload(&seed, data, &record);
		assert_int_equal(mt_writer_add(writer, &record, &err), 0);
		plain += mt_wqe_as_plain(data, record.size, record.qp_type).payload_at != 0;
		if (record.kind == MT_CQE ? mt_cqe_zero_payload(data, record.size) :
					    mt_wqe_zero_payload(data, record.size, record.qp_type))
			record.flags |= MT_PAYLOAD_ZEROED;
		*mt_vec_push(&file.digests) = digest(&record);
	}
	assert_in_range(plain, 1000, 20000);
	assert_int_equal(mt_writer_finish(writer, &err), 0);
	file.size = mt_writer_totals(writer)->bytes;
	file.bytes = malloc(file.size);
	assert_int_equal(pread(fd, file.bytes, file.size, 0), file.size);

	const struct reading *reading = read_bytes(&file, file.bytes, file.size);

	assert_int_equal(reading->digests.count, file.digests.count);
	assert_memory_equal(reading->digests.items, file.digests.items, 8 * file.digests.count);
	mt_writer_free(writer);
	close(fd);
	free_file(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_records_survive),
		cmocka_unit_test(any_records_survive_a_spill),
		cmocka_unit_test(portable_code_gives_the_same_bytes),
		cmocka_unit_test(a_pool_gives_the_same_bytes),
		cmocka_unit_test(payload_is_left_out_as_zeroing_would),
		cmocka_unit_test(a_cut_at_any_byte),
		cmocka_unit_test(any_byte_changed_or_dropped),
		cmocka_unit_test(a_missing_block_is_noticed),
		cmocka_unit_test(files_joined_with_cat),
		cmocka_unit_test(a_newer_version_is_refused),
		cmocka_unit_test(the_schema_names_every_member),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
