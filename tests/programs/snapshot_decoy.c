/*
 * snapshot_decoy MIB [FILE ordinary|device]: a process with no ring. It fills so much memory with
 * what programs keep there, reserves more that it never uses, prints "ready" and waits for its
 * standard input to end. FILE is loaded into ordinary memory, or into a mapping of a driver's.
 */
#include <endian.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/lib/fixture.h"

enum {
	PIECE_BYTES = 64 << 10,
	UNUSED_BYTES = 256 << 20,
	FILE_BYTES = 64 << 10,
};

static uint64_t next_random(void)
{
	static uint64_t state = 88172645463325252;

	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

static void fill_random(uint8_t *piece, uint64_t mask)
{
	for (size_t at = 0; at < PIECE_BYTES; at += sizeof(uint64_t))
		*(uint64_t *)(piece + at) = next_random() & mask;
}

static void fill_weights(uint8_t *piece)
{
	for (size_t at = 0; at < PIECE_BYTES; at += sizeof(float))
		*(float *)(piece + at) = (float)(int16_t)next_random() / 1e6F;
}

static void fill_counting(uint8_t *piece, bool big_endian)
{
	const uint32_t step = 1U << next_random() % 12;
	uint32_t value = next_random() % 2 ? 0 : (uint32_t)next_random() >> 8;

	for (size_t at = 0; at < PIECE_BYTES; at += sizeof(value), value += step)
		*(uint32_t *)(piece + at) = big_endian ? htobe32(value) : value;
}

/* Structures of a cache line or two: small constants, and three counters of either byte order. */
static void fill_table(uint8_t *piece)
{
	const size_t row_bytes = 64 << next_random() % 2;
	const size_t used_bytes =
		next_random() % 2 ? PIECE_BYTES : (1 + next_random() % 20) * row_bytes;
	const uint64_t places = next_random();
	const uint64_t sparseness = 2 + next_random() % 6;
	uint8_t row[128];

	for (size_t i = 0; i < sizeof(row); i++)
		row[i] = next_random() % sparseness ? 0 : (uint8_t)(next_random() % 40);
	memset(piece, next_random() % 2 ? 0 : 0xff, PIECE_BYTES);
	for (size_t at = 0; at < used_bytes; at += row_bytes) {
		for (int nth = 0; nth < 3; nth++) {
			const uint16_t count = (uint16_t)(at / row_bytes);
			const uint16_t value = places >> (32 + nth) & 1 ? htobe16(count) : count;

			memcpy(row + (places >> 8 * nth & 0xff) % (row_bytes - 1), &value,
			       sizeof(value));
		}
		memcpy(piece + at, row, row_bytes);
	}
}

static void fill_pointers(uint8_t *piece)
{
	for (size_t at = 0; at < PIECE_BYTES; at += sizeof(uint64_t))
		*(uint64_t *)(piece + at) = next_random() % 2 ?
						    (uintptr_t)piece + next_random() % 4096 * 16 :
						    (next_random() % 5 << 32 | next_random() % 5);
}

static void fill(uint8_t *piece, size_t nth)
{
	static const uint64_t masks[] = { UINT64_MAX, 0x0f0f0f0f0f0f0f0f, 0x0303030303030303,
					  0x0a0a0a0a0a0a0a0a };

	switch (nth % 8) {
	case 0:
		fill_random(piece, masks[nth / 8 % 4]);
		break;
	case 1:
		fill_weights(piece);
		break;
	case 2:
		fill_counting(piece, nth / 8 % 2);
		break;
	case 3:
		memset(piece, (int)(nth / 8), PIECE_BYTES);
		break;
	case 4:
		fill_pointers(piece);
		break;
	default:
		fill_table(piece);
	}
}

static uint8_t *map(size_t bytes, int flags, int fd, off_t offset)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, offset);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* io_uring's is the one mapping of a driver's pages that any user can make. NULL without it. */
static uint8_t *map_device(void)
{
	struct io_uring_params params = { 0 };
	const int fd =
		(int)syscall(SYS_io_uring_setup, FILE_BYTES / sizeof(struct io_uring_sqe), &params);

	return fd < 0 ? NULL : map(FILE_BYTES, MAP_SHARED, fd, IORING_OFF_SQES);
}

static bool load(const char *path, const char *where)
{
	uint8_t *memory = strcmp(where, "device") ?
				  map(FILE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) :
				  map_device();
	FILE *file = fopen(path, "re");

	CHECK(file && (!memory || read(fileno(file), memory, FILE_BYTES) > 0));
	fclose(file);
	return memory;
}

int main(int argc, char **argv)
{
	const size_t bytes = argc > 1 ? strtoul(argv[1], NULL, 10) << 20 : 0;
	uint8_t *memory = map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t at = 0; at < bytes; at += PIECE_BYTES)
		fill(memory + at, at / PIECE_BYTES);
	*map(UNUSED_BYTES, MAP_SHARED | MAP_ANONYMOUS, -1, 0) = 1;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	puts(argc < 4 || load(argv[2], argv[3]) ? "ready" : "unsupported");
	fflush(stdout);
	return getchar() != EOF;
}
