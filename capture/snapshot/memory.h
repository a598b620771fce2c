/* The memory of a live process or of a core file, as far as it could hold a ring. */
#ifndef MT_CAPTURE_SNAPSHOT_MEMORY_H
#define MT_CAPTURE_SNAPSHOT_MEMORY_H

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "trace/origin.h"

/* Rings start on a page, and no machine has smaller ones. */
#define MT_SMALLEST_PAGE_BYTES 4096
#define MT_ENVIRONMENT_BYTES_MAX (256 << 10)

struct mt_extent {
	uint64_t address, bytes;
	uint64_t file_offset; /* in a core */
};

struct mt_memory {
	/* Reads within one extent. Returns the number of bytes read, or a negative errno. */
	ssize_t (*read)(const struct mt_memory *memory, const struct mt_extent *extent,
			uint64_t offset, void *to, size_t bytes);
	bool is_live;
	int fd; /* of a core, which the caller keeps */
	MT_VEC(struct mt_extent) extents; /* sorted, apart, and each starting on a page */
	uint64_t total_bytes;
	uint64_t missing_bytes; /* that a core declares but ends before */
	int error; /* the first errno after which reading is pointless, or 0 */
	struct mt_origin process; /* with what is known of it, and no device */
};

/* Each fills a zeroed structure. Free it after a failure too. */
int mt_memory_of_process(struct mt_memory *memory, pid_t pid, struct mt_error *err);
int mt_memory_of_core(struct mt_memory *memory, int fd, const char *name, struct mt_error *err);
void mt_memory_free(struct mt_memory *memory);

/* What lies outside the extents is not touched, and reads as zeros. */
void mt_memory_read(struct mt_memory *memory, uint64_t address, void *to, size_t bytes);
uint64_t mt_memory_word(struct mt_memory *memory, uint64_t address);

/* For the two functions that fill it. */
bool mt_memory_add(struct mt_memory *memory, struct mt_extent extent);
/* Takes the rank from NAME=VALUE strings, the last of which is ended too. */
void mt_memory_note_environment(struct mt_memory *memory, const char *strings, size_t bytes);
/* Notes whether the names of mapped files include the software device's library. */
void mt_memory_note_files(struct mt_memory *memory, const void *names, size_t bytes);

#endif
