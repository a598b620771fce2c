#include "base/rawfile.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/writer_lock.h"

/* For the standard streams, outputs, scratch files and libraries. */
#define RESERVED_FDS 16

static atomic_size_t held_files;

size_t mt_rawfiles_held_max(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur < RESERVED_FDS)
		return 0;
	return (limit.rlim_cur - RESERVED_FDS) / 2;
}

static void detach(struct mt_rawfile *file)
{
	close(file->fd);
	file->fd = -1;
}

int mt_rawfile_open(struct mt_rawfile *file, bool standard_input, struct mt_error *err)
{
	struct stat info;

	file->offset = 0;
	file->tail_size = 0;
	file->stopping = false;
	if (standard_input) {
		file->fd = STDIN_FILENO;
		return 0;
	}
	/* Opening a FIFO would wait for its writer, deaf to a request to stop. */
	file->fd = open(file->name, O_RDONLY | O_CLOEXEC | (file->follow_until ? O_NONBLOCK : 0));
	if (file->fd < 0 && errno == ENOENT && file->follow_until)
		return 0;
	if (file->fd < 0)
		return mt_fail_errno(err, "cannot open %s", file->name);
	file->seekable = !fstat(file->fd, &info) && S_ISREG(info.st_mode);
	file->device = file->seekable ? info.st_dev : 0;
	file->inode = file->seekable ? info.st_ino : 0;
	file->detached = file->seekable && held_files >= mt_rawfiles_held_max();
	file->owns_fd = !file->detached;
	if (file->detached)
		detach(file);
	else
		held_files++;
	return 0;
}

void mt_rawfile_close(struct mt_rawfile *file)
{
	if (file->owns_fd && file->fd >= 0) {
		close(file->fd);
		held_files--;
	}
	file->fd = -1;
}

static ssize_t read_once(struct mt_rawfile *file, void *buffer, size_t size, struct mt_error *err)
{
	for (;;) {
		const ssize_t got = file->seekable ?
					    pread(file->fd, buffer, size, (off_t)file->offset) :
					    read(file->fd, buffer, size);

		if (got >= 0) {
			file->offset += (uint64_t)got;
			return got;
		}
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = file->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return mt_fail(err, EIO, "cannot read %s: %s", file->name, strerror(errno));
	}
}

static bool was_rewritten(const struct mt_rawfile *file)
{
	uint8_t now[sizeof(file->tail)];
	const off_t at = (off_t)(file->offset - file->tail_size);

	return pread(file->fd, now, file->tail_size, at) != (ssize_t)file->tail_size ||
	       memcmp(now, file->tail, file->tail_size) != 0;
}

static void keep_tail(struct mt_rawfile *file, const uint8_t *buffer, ssize_t got)
{
	if (got <= 0)
		return;
	file->tail_size = MT_MIN((size_t)got, sizeof(file->tail));
	memcpy(file->tail, buffer + got - file->tail_size, file->tail_size);
}

/* Opens a detached file again. It gives 0 with no descriptor if that file is there no more. */
static int attach(struct mt_rawfile *file, struct mt_error *err)
{
	struct stat info;

	if (file->vanished)
		return 0;
	file->fd = open(file->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file->fd < 0 && errno != ENOENT)
		return mt_fail_errno(err, "cannot open %s", file->name);
	/* A new file often gets the inode of the one that it replaces, so its bytes count too. */
	file->vanished = file->fd < 0 || fstat(file->fd, &info) || info.st_dev != file->device ||
			 info.st_ino != file->inode || (!file->follow_until && was_rewritten(file));
	if (file->vanished && file->fd >= 0)
		detach(file);
	return 0;
}

bool mt_rawfile_stat(struct mt_rawfile *file, struct stat *info, bool *is_locked)
{
	struct mt_error ignored;

	if ((file->detached && attach(file, &ignored)) || file->fd < 0)
		return false;
	/* In this order, since a recorder may write its last block and end at any moment. */
	*is_locked = mt_writer_lock_is_held(file->fd);

	const bool known = !fstat(file->fd, info);

	if (file->detached)
		detach(file);
	return known;
}

static bool was_replaced(const struct mt_rawfile *file)
{
	struct stat held, named;

	return !fstat(file->fd, &held) && !stat(file->name, &named) &&
	       (held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

static ssize_t wait_for_more(const struct mt_rawfile *file)
{
	if (file->stopping)
		return 0;
	poll(NULL, 0, file->wait_ms);
	return -EAGAIN;
}

static ssize_t follow_replacement(struct mt_rawfile *file, struct mt_error *err)
{
	if (file->detached && file->fd >= 0)
		detach(file);
	mt_rawfile_close(file);
	file->detached = file->vanished = false;

	const int ret = mt_rawfile_open(file, false, err);

	return ret ? ret : -ESTALE;
}

static ssize_t follow_file(struct mt_rawfile *file, uint8_t *buffer, size_t size,
			   struct mt_error *err)
{
	struct stat info;
	ssize_t got = 0;

	if (was_rewritten(file)) {
		file->offset = 0;
		file->tail_size = 0;
		return -ESTALE;
	}
	if (*file->follow_until && !file->stopping) {
		file->stopping = true;
		file->stop_offset = fstat(file->fd, &info) ? 0 : (uint64_t)info.st_size;
	}
	if (!file->stopping || file->offset < file->stop_offset)
		got = read_once(file, buffer, size, err);
	keep_tail(file, buffer, got);
	if (got)
		return got;
	return was_replaced(file) ? follow_replacement(file, err) : wait_for_more(file);
}

static ssize_t follow(struct mt_rawfile *file, void *buffer, size_t size, struct mt_error *err)
{
	if (file->fd < 0) {
		const bool stop = *file->follow_until;
		const int ret = mt_rawfile_open(file, false, err);

		if (ret)
			return ret;
		if (file->detached)
			return -EAGAIN;
		if (file->fd < 0 && stop)
			return mt_fail(err, ENOENT, "%s never appeared", file->name);
		if (file->fd < 0)
			return wait_for_more(file);
	}
	if (file->seekable)
		return follow_file(file, buffer, size, err);
	if (*file->follow_until)
		return 0;
	if (poll(&(struct pollfd){ .fd = file->fd, .events = POLLIN }, 1, file->wait_ms) <= 0)
		return -EAGAIN;
	return read_once(file, buffer, size, err);
}

static ssize_t read_detached(struct mt_rawfile *file, void *buffer, size_t size,
			     struct mt_error *err)
{
	ssize_t got = attach(file, err);

	if (got || file->vanished)
		return got || !file->follow_until ? got : follow_replacement(file, err);
	if (file->follow_until) {
		got = follow_file(file, buffer, size, err);
	} else {
		got = read_once(file, buffer, size, err);
		keep_tail(file, buffer, got);
	}
	if (file->detached && file->fd >= 0)
		detach(file);
	return got;
}

ssize_t mt_rawfile_read(struct mt_rawfile *file, void *buffer, size_t size, struct mt_error *err)
{
	if (file->memory) {
		size = MT_MIN(size, file->memory_size - file->offset);
		memcpy(buffer, (const uint8_t *)file->memory + file->offset, size);
		file->offset += size;
		return (ssize_t)size;
	}

	const ssize_t got = file->detached     ? read_detached(file, buffer, size, err) :
			    file->follow_until ? follow(file, buffer, size, err) :
						 read_once(file, buffer, size, err);

	return !got && file->tails ? -EAGAIN : got;
}
