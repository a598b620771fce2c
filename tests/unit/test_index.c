/* Reading through an index must show an analysis exactly what a full reading does. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/lib/observation.h"
#include "tests/unit/lib/random_job.h"
#include "tests/unit/lib/unit.h"
#include "trace/index/load.h"

#define STEPS 6000
#define WINDOWS 5

struct file {
	uint8_t *bytes;
	size_t size;
};

/* How much was selected, and how much had to be read for it. */
struct tally {
	uint64_t selected, records, records_read;
};

/* INDEX_ROUNDS=10000 makes a long run of it. */
static uint32_t rounds(uint32_t usual)
{
	const char *text = getenv("INDEX_ROUNDS");

	return text ? (uint32_t)strtoul(text, NULL, 10) : usual;
}

static void close_job(const struct random_job *job)
{
	for (uint32_t i = 0; i < job->files; i++)
		close(job->fds[i]);
}

static struct file load(int fd)
{
	struct file file = { .size = (size_t)lseek(fd, 0, SEEK_END) };

	file.bytes = malloc(file.size);
	assert_int_equal(pread(fd, file.bytes, file.size, 0), file.size);
	return file;
}

static void store(int fd, struct file file)
{
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(pwrite(fd, file.bytes, file.size, 0), file.size);
}

/* The offset of the first block of that type, whose size is put in *bytes. */
static size_t find_block(struct file file, enum mt_block_type type, size_t *bytes)
{
	for (size_t at = sizeof(struct mt_file_header);; at += *bytes) {
		struct mt_block_header header;

		assert_true(at + sizeof(header) <= file.size);
		memcpy(&header, file.bytes + at, sizeof(header));
		*bytes = sizeof(header) + header.stored_bytes;
		if (header.type == type)
			return at;
	}
}

static void remove_index(struct file *file)
{
	size_t bytes;
	const size_t at = find_block(*file, MT_BLOCK_INDEX, &bytes);

	memmove(file->bytes + at, file->bytes + at + bytes, file->size - at - bytes);
	file->size -= bytes;
}

static struct observer random_observer(uint64_t *seed, uint64_t duration_ns)
{
	const uint64_t bits = unit_random(seed);
	struct observer observer = { .sees_requests = bits & 3, .sees_inferred_peers = bits & 4 };
	struct mt_filter *filter = &observer.filter;

	filter->errors = bits % 5 == 0;
	filter->receives_by_completion = bits & 16;
	filter->has_from = bits % 31 && !(filter->errors && bits & 8);
	filter->has_to = bits % 37 && !(filter->errors && bits & 8);
	filter->from_ns = bits % 29 ? (int64_t)(unit_random(seed) % duration_ns) : 0;
	filter->to_ns = filter->from_ns + (int64_t)(unit_random(seed) % (duration_ns / 50));
	filter->errors |= !filter->has_from && !filter->has_to;
	return observer;
}

static void compare(const struct random_job *job, uint64_t seed, struct tally *tally)
{
	for (uint64_t window = 0, state = seed; window < WINDOWS; window++) {
		const struct observer observer = random_observer(&state, job->duration_ns);
		const struct observation all = observe(&observer, job->fds, job->files, true);
		const struct observation part = observe(&observer, job->fds, job->files, false);

		if (part.digest != all.digest || part.status != all.status)
			fail_msg("seed %llu, window %llu: the readings differ",
				 (unsigned long long)seed, (unsigned long long)window);
		assert_int_equal(all.records_read, all.records);
		tally->selected += part.entries;
		tally->records += part.records;
		tally->records_read += part.records_read;
	}
}

static void assert_read_at_most(const struct tally *tally, uint32_t percent)
{
	assert_true(tally->selected > 0);
	assert_in_range(tally->records_read * 100 / tally->records, 1, percent);
}

static void windows_of_sound_jobs_read_little(void **state)
{
	struct tally tally = { 0 };

	(void)state;
	for (uint32_t seed = 0; seed < rounds(20); seed++) {
		struct random_job job = { .seed = seed, .steps = STEPS, .is_plain = true };

		random_job_write(&job);
		compare(&job, seed, &tally);
		close_job(&job);
	}
	assert_read_at_most(&tally, 75);
}

static void windows_of_faulty_jobs_are_exact(void **state)
{
	struct tally tally = { 0 };

	(void)state;
	for (uint32_t seed = 0; seed < rounds(60); seed++) {
		struct random_job job = { .seed = seed,
					  .steps = STEPS,
					  .steps_per_fault = 250U << seed % 4,
					  .is_plain = seed % 3 };

		random_job_write(&job);
		compare(&job, seed, &tally);
		close_job(&job);
	}
	assert_read_at_most(&tally, 90);
}

static void load_index(struct file file, struct mt_index *index)
{
	const struct mt_block_selection failures = { .only_failures = true };
	struct mt_stream *stream;
	struct mt_error err;

	assert_int_equal(mt_stream_from_memory(file.bytes, file.size, "trace", &stream, &err), 0);
	assert_true(mt_index_load(index, stream, &failures, SIZE_MAX));
	mt_stream_close(stream);
}

static void a_scan_gives_the_index_that_the_writer_made(void **state)
{
	(void)state;
	for (uint32_t seed = 0; seed < 20; seed++) {
		struct random_job job = { .seed = seed, .steps = STEPS, .is_plain = true };
		struct mt_index stored = { 0 }, scanned = { 0 };
		struct file file;

		random_job_write(&job);
		file = load(job.fds[0]);
		load_index(file, &stored);
		remove_index(&file);
		load_index(file, &scanned);
		assert_true(stored.is_stored && !scanned.is_stored);
		assert_int_equal(stored.items.count, scanned.items.count);
		assert_memory_equal(stored.items.items, scanned.items.items, stored.items.count);
		mt_index_free(&stored);
		mt_index_free(&scanned);
		free(file.bytes);
		close_job(&job);
	}
}

static void windows_of_old_cut_and_joined_traces_are_exact(void **state)
{
	struct tally tally = { 0 };

	(void)state;
	for (uint32_t seed = 0; seed < rounds(45); seed++) {
		struct random_job job = {
			.seed = seed, .steps = STEPS, .steps_per_fault = 2000, .is_plain = seed % 4
		};
		struct file file;

		random_job_write(&job);
		file = load(job.fds[job.files - 1]);
		if (seed % 3 == 0)
			remove_index(&file);
		if (seed % 3 == 1)
			file.size -= mt_mix64(seed) % (file.size / 2);
		if (seed % 3 == 2)
			assert_int_equal(write(job.fds[0], file.bytes, file.size), file.size);
		else
			store(job.fds[job.files - 1], file);
		if (seed % 3 == 2 && seed % 2 && job.files > 1)
			close(job.fds[--job.files]);
		compare(&job, seed, &tally);
		free(file.bytes);
		close_job(&job);
	}
	assert_read_at_most(&tally, 90);
}

static void a_damaged_index_costs_only_time(void **state)
{
	struct random_job job = { .seed = 4, .steps = 1500, .is_plain = true };
	struct observer observer = { .sees_requests = true, .filter.has_from = true };
	struct observation sound;
	struct file file;
	size_t at, bytes;

	(void)state;
	random_job_write(&job);
	observer.filter.from_ns = (int64_t)job.duration_ns / 10 * 9;
	sound = observe(&observer, job.fds, job.files, true);
	assert_true(sound.requests > 0);
	file = load(job.fds[0]);
	at = find_block(file, MT_BLOCK_INDEX, &bytes);
	for (size_t i = 0; i < bytes; i += i < sizeof(struct mt_block_header) ? 1 : 37) {
		file.bytes[at + i] ^= 0x5a;
		store(job.fds[0], file);
		file.bytes[at + i] ^= 0x5a;
		assert_int_equal(observe(&observer, job.fds, job.files, false).digest,
				 sound.digest);
		assert_int_equal(observe(&observer, job.fds, job.files, true).digest, sound.digest);
	}
	free(file.bytes);
	close_job(&job);
}

static void damage_outside_the_window_is_still_reported(void **state)
{
	struct random_job job = { .seed = 4, .steps = STEPS, .is_plain = true };
	const struct observer observer = { .filter = { .has_to = true, .to_ns = 10000 } };
	struct observation part;
	struct file file;

	(void)state;
	random_job_write(&job);
	file = load(job.fds[0]);
	file.bytes[file.size / 2] ^= 1;
	store(job.fds[0], file);
	part = observe(&observer, job.fds, job.files, false);
	assert_int_equal(part.losses, 1);
	assert_int_equal(part.digest, observe(&observer, job.fds, job.files, true).digest);
	free(file.bytes);
	close_job(&job);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(windows_of_sound_jobs_read_little),
		cmocka_unit_test(windows_of_faulty_jobs_are_exact),
		cmocka_unit_test(a_scan_gives_the_index_that_the_writer_made),
		cmocka_unit_test(windows_of_old_cut_and_joined_traces_are_exact),
		cmocka_unit_test(a_damaged_index_costs_only_time),
		cmocka_unit_test(damage_outside_the_window_is_still_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
