/*
 * The index of a trace. The first byte chooses: 'J' for the steps of a job, whose window must be
 * the same with and without its index; 'B' for a count of records and a block's body, whose columns
 * must give the items that its records give; 'I' for changes to a sound index, past its checksums.
 * Anything else is a whole file.
 */
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "base/crc32c.h"
#include "tests/unit/lib/observation.h"
#include "tests/unit/lib/random_job.h"
#include "trace/index/scan.h"
#include "trace/unpack.h"

#define TRACE_BYTES_MAX (1 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void must(bool holds)
{
	if (!holds)
		abort();
}

static struct observer observer_of(uint8_t choice, uint64_t duration_ns)
{
	const int64_t from_ns = (int64_t)duration_ns / 32 * (choice >> 3);

	return (struct observer){
		.filter = { .errors = choice & 1,
			    .receives_by_completion = choice & 8,
			    .has_from = !(choice & 1),
			    .has_to = !(choice & 1),
			    .from_ns = from_ns,
			    .to_ns = from_ns + (int64_t)duration_ns / 100 },
		.sees_requests = choice & 2,
		.sees_inferred_peers = choice & 4,
	};
}

static void compare_readings(const struct observer *observer, const int *fds, size_t count)
{
	must(observe(observer, fds, count, false).digest ==
	     observe(observer, fds, count, true).digest);
}

static void run_job(const uint8_t *bytes, size_t size)
{
	struct random_job job = { .bytes = bytes + 1, .size = size - 1, .steps_per_fault = 1 };
	struct observer observer;

	random_job_write(&job);
	observer = observer_of(bytes[0], job.duration_ns);
	compare_readings(&observer, job.fds, job.files);
	while (job.files)
		close(job.fds[--job.files]);
}

static void scan_body(const uint8_t *bytes, size_t size)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = { .origins = &origins };
	const uint32_t records = mt_le16(bytes) + 1U;
	struct mt_index_items scanned = { 0 }, written = { 0 };
	struct mt_column_scan *scanner = mt_column_scan_new();
	struct mt_unpacker *unpacker = mt_unpacker_new();
	struct mt_indexer *indexer = mt_indexer_new();
	const struct mt_record *record;
	struct mt_error err;

	if (mt_column_scan_block(scanner, bytes + 2, size - 2, records, &scanned)) {
		must(!mt_unpacker_load(unpacker, bytes + 2, size - 2, records, &context, &err));
		while ((record = mt_unpacker_next(unpacker)))
			mt_indexer_add(indexer, record);
		must(mt_indexer_end_block(indexer, &written) && written.count == scanned.count &&
		     !memcmp(written.items, scanned.items, scanned.count));
	}
	free(scanned.items);
	free(written.items);
	mt_column_scan_free(scanner);
	mt_unpacker_free(unpacker);
	mt_indexer_free(indexer);
	mt_origins_free(&origins);
}

/* What a forged index says is believed, so only this is asked: that reading by it does no harm. */
static void read_file(const uint8_t *bytes, size_t size, const struct observer *observer)
{
	const int fd = memfd_create("trace", 0);

	must(write(fd, bytes, size) == (ssize_t)size);
	observe(observer, &fd, 1, false);
	close(fd);
}

/* Each change is three bytes: where in the index's body, and what to XOR there. */
static void change_index(const uint8_t *changes, size_t size)
{
	static uint8_t trace[TRACE_BYTES_MAX], body[TRACE_BYTES_MAX];
	struct random_job job = { .seed = 4, .steps = 600, .is_plain = true };
	struct mt_block_header header = { 0 };
	size_t at = sizeof(struct mt_file_header);
	struct observer observer;

	random_job_write(&job);
	must(pread(job.fds[0], trace, sizeof(trace), 0) > 0);
	while (job.files)
		close(job.fds[--job.files]);
	for (; header.type != MT_BLOCK_INDEX; at += sizeof(header) + header.stored_bytes)
		memcpy(&header, trace + at, sizeof(header));
	at -= header.stored_bytes;
	must(ZSTD_decompress(body, sizeof(body), trace + at, header.stored_bytes) ==
	     header.raw_bytes);
	for (size_t i = 1; i + 3 <= size; i += 3)
		body[mt_le16(changes + i) % header.raw_bytes] ^= changes[i + 2];
	header.stored_bytes =
		(uint32_t)ZSTD_compress(trace + at, sizeof(trace) - at, body, header.raw_bytes, 1);
	header.body_crc = mt_crc32c(trace + at, header.stored_bytes);
	header.crc = mt_crc32c(&header, offsetof(struct mt_block_header, crc));
	memcpy(trace + at - sizeof(header), &header, sizeof(header));
	observer = observer_of(changes[0], job.duration_ns);
	read_file(trace, at + header.stored_bytes, &observer);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size < 4)
		return 0;
	if (bytes[0] == 'J')
		run_job(bytes + 1, size - 1);
	else if (bytes[0] == 'B')
		scan_body(bytes + 1, size - 1);
	else if (bytes[0] == 'I')
		change_index(bytes + 1, size - 1);
	else
		read_file(bytes, size, &(struct observer){ .filter.errors = true });
	return 0;
}
