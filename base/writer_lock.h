/*
 * A recorder holds a lock on the file that it writes. That tells a growing file from one that was
 * cut short, and keeps others from replacing it. On a file system with no locks, nothing is held.
 */
#ifndef MT_BASE_WRITER_LOCK_H
#define MT_BASE_WRITER_LOCK_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>

/* Whether the file is locked through any other open file. Asking takes no lock. */
static inline bool mt_writer_lock_is_held(int fd)
{
	struct flock lock = { .l_type = F_RDLCK };

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* False if another holds it. It lasts until fd is closed. */
static inline bool mt_writer_lock_take(int fd)
{
	const struct flock lock = { .l_type = F_WRLCK };

	return !fcntl(fd, F_OFD_SETLK, &lock) ||
	       (errno != EAGAIN && errno != EACCES && !mt_writer_lock_is_held(fd));
}

#endif
