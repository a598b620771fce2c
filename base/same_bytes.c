#include "base/same_bytes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define PIECE_BYTES 16384
/* The start of the shorter file is searched for, and so many places that have it are tried. */
#define START_BYTES 1024
#define PLACES_MAX 64

struct sized_file {
	int fd;
	off_t bytes;
};

static bool lies_at(struct sized_file part, struct sized_file whole, off_t start)
{
	uint8_t ours[PIECE_BYTES], theirs[PIECE_BYTES];

	for (off_t at = 0; at < part.bytes; at += PIECE_BYTES) {
		const size_t size = (size_t)MT_MIN(part.bytes - at, PIECE_BYTES);

		if (pread(part.fd, ours, size, at) != (ssize_t)size ||
		    pread(whole.fd, theirs, size, start + at) != (ssize_t)size ||
		    memcmp(ours, theirs, size) != 0)
			return false;
	}
	return true;
}

static bool lies_in(struct sized_file part, struct sized_file whole)
{
	uint8_t start[START_BYTES], piece[PIECE_BYTES];
	const ssize_t start_size =
		pread(part.fd, start, (size_t)MT_MIN(part.bytes, START_BYTES), 0);
	int places = 0;

	for (off_t at = 0;
	     start_size > 0 && at <= whole.bytes - part.bytes && places < PLACES_MAX;) {
		const ssize_t size = pread(whole.fd, piece, sizeof(piece), at);

		if (size < start_size)
			break;

		const uint8_t *found = memmem(piece, (size_t)size, start, (size_t)start_size);

		if (found && lies_at(part, whole, at + (found - piece)))
			return true;
		places += found != NULL;
		at += found ? found - piece + 1 : size - start_size + 1;
	}
	return false;
}

static struct sized_file open_sized(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat info;

	return (struct sized_file){ fd, fd < 0 || fstat(fd, &info) ? 0 : info.st_size };
}

bool mt_file_is_in_other(const char *a, const char *b)
{
	const struct sized_file files[] = { open_sized(a), open_sized(b) };
	const bool a_is_longer = files[0].bytes > files[1].bytes;
	const bool found = files[0].fd >= 0 && files[1].fd >= 0 &&
			   lies_in(files[a_is_longer], files[!a_is_longer]);

	for (size_t i = 0; i < MT_COUNT(files); i++)
		if (files[i].fd >= 0)
			close(files[i].fd);
	return found;
}
