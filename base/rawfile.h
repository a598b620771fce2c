/* The undecoded bytes under a stream, and what tail -F does. */
#ifndef MT_BASE_RAWFILE_H
#define MT_BASE_RAWFILE_H

#include <signal.h>
#include <sys/stat.h>

#include "base/error.h"

struct mt_rawfile {
	const char *name;
	const volatile sig_atomic_t *follow_until;
	const void *memory; /* instead of a file */
	size_t memory_size;
	int fd; /* -1 while a followed file does not exist, and between a detached one's reads */
	bool owns_fd, seekable;
	bool detached; /* there was no descriptor to spare, so it is opened for each read */
	bool vanished; /* a detached file was deleted or replaced, which ended it */
	dev_t device;
	ino_t inode;
	int wait_ms; /* for a followed file that has nothing new */
	bool tails; /* see mt_stream_tail() */
	uint64_t offset;

	bool stopping;
	uint64_t stop_offset; /* the file's size when the stop was seen */
	size_t tail_size;
	uint8_t tail[64]; /* the bytes before offset, which show whether it was rewritten */
};

int mt_rawfile_open(struct mt_rawfile *file, bool standard_input, struct mt_error *err);
/* As mt_stream_read(). */
ssize_t mt_rawfile_read(struct mt_rawfile *file, void *buffer, size_t size, struct mt_error *err);
void mt_rawfile_close(struct mt_rawfile *file);
/* False if it has no descriptor or has vanished. is_locked: see base/writer_lock.h. */
bool mt_rawfile_stat(struct mt_rawfile *file, struct stat *info, bool *is_locked);

/* How many files stay open between reads: a part of this process's limit on descriptors. */
size_t mt_rawfiles_held_max(void);

#endif
