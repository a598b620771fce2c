#include "base/outfile.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/writer_lock.h"

#define TRIES 100

struct fd_link {
	char text[32];
};

static struct fd_link link_of(int fd)
{
	struct fd_link link;

	snprintf(link.text, sizeof(link.text), "/proc/self/fd/%d", fd);
	return link;
}

/* Puts a name in temporary, in the folder of path. Readers of a folder pass over hidden files. */
static void name_beside(struct mt_outfile *file, const char *name)
{
	const char *slash = strrchr(file->path, '/');

	snprintf(file->temporary, sizeof(file->temporary), "%.*s%s",
		 slash ? (int)(slash + 1 - file->path) : 0, file->path, name);
}

static void name_temporary(struct mt_outfile *file, int attempt)
{
	char name[40];

	snprintf(name, sizeof(name), ".mlx5trace-%d-%d.tmp", (int)getpid(), attempt);
	name_beside(file, name);
}

static int open_pending(struct mt_outfile *file, mode_t mode, struct mt_error *err)
{
	name_beside(file, ".");
	file->fd = access("/proc/self/fd", F_OK) ?
			   -1 :
			   open(file->temporary, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	file->temporary[0] = '\0';
	for (int attempt = 0; file->fd < 0; attempt++) {
		name_temporary(file, attempt);
		file->fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if (file->fd < 0 && (errno != EEXIST || attempt == TRIES)) {
			file->temporary[0] = '\0';
			return mt_fail_errno(err, "cannot create %s", file->path);
		}
	}
	file->is_pending = file->created = true;
	return 0;
}

bool mt_path_is_locked(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const bool held = fd >= 0 && mt_writer_lock_is_held(fd);

	if (fd >= 0)
		close(fd);
	return held;
}

static int refuse_busy(const char *path, struct mt_error *err)
{
	return mt_fail(err, EBUSY, "%s is still being recorded; give -o another name", path);
}

static int open_replacement(struct mt_outfile *file, const char *path, mode_t mode,
			    struct mt_error *err)
{
	struct stat info;

	if (mt_path_is_locked(path))
		return refuse_busy(path, err);
	if (!file->replace)
		return mt_fail(err, EEXIST, "%s exists; give --force to replace it", path);
	/* What a link points to is replaced, not the link. */
	if (!lstat(path, &info) && S_ISLNK(info.st_mode) && !realpath(path, file->path))
		return mt_fail_errno(err, "cannot replace %s", path);
	return open_pending(file, mode, err);
}

int mt_outfile_open(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		    struct mt_error *err)
{
	struct stat info;

	*file = (struct mt_outfile){ .fd = -1, .replaced_fd = -1, .replace = replace };
	mt_copy_text(file->path, sizeof(file->path), path);
	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout")) {
		mt_copy_text(file->path, sizeof(file->path), "standard output");
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	} else if (*path && lstat(path, &info) && errno == ENOENT) {
		return open_pending(file, mode, err);
	} else if (!stat(path, &info) && S_ISREG(info.st_mode)) {
		return open_replacement(file, path, mode, err);
	} else {
		file->fd = open(path, O_WRONLY | O_CLOEXEC);
	}
	return file->fd < 0 ? mt_fail_errno(err, "cannot create %s", file->path) : 0;
}

/* Fails with EEXIST if the name is taken. */
static int link_pending(const struct mt_outfile *file, const char *name)
{
	if (!file->temporary[0] || name == file->temporary)
		return linkat(AT_FDCWD, link_of(file->fd).text, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
	if (!link(file->temporary, name))
		return unlink(file->temporary);
	if (!access(name, F_OK)) {
		errno = EEXIST;
		return -1;
	}
	/* The file system has no hard links. */
	return rename(file->temporary, name);
}

static int rename_pending(struct mt_outfile *file)
{
	for (int attempt = 0; !file->temporary[0]; attempt++) {
		name_temporary(file, attempt);
		if (!link_pending(file, file->temporary))
			break;
		file->temporary[0] = '\0';
		if (errno != EEXIST || attempt == TRIES)
			return -1;
	}
	return rename(file->temporary, file->path);
}

static void release_replaced(struct mt_outfile *file)
{
	if (file->replaced_fd >= 0)
		close(file->replaced_fd);
	file->replaced_fd = -1;
}

static int give_name(struct mt_outfile *file, bool replace, struct mt_error *err)
{
	if (link_pending(file, file->path) && (errno != EEXIST || !replace || rename_pending(file)))
		return mt_fail_errno(err, "cannot create %s", file->path);
	file->temporary[0] = '\0';
	file->is_pending = false;
	release_replaced(file);
	return 0;
}

int mt_outfile_publish(struct mt_outfile *file, struct mt_error *err)
{
	return file->is_pending ? give_name(file, file->replace, err) : 0;
}

int mt_lock_path(const char *path, int flags)
{
	for (int attempt = 0; attempt < TRIES; attempt++) {
		int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
		struct stat held, named;

		if (fd < 0 && errno == EACCES)
			fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			return mt_negative(errno);
		if (!mt_writer_lock_take(fd)) {
			close(fd);
			break;
		}
		/* Its last holder may have replaced or removed it since it was opened. */
		if (!fstat(fd, &held) && !stat(path, &named) && held.st_ino == named.st_ino)
			return fd;
		close(fd);
	}
	return -EBUSY;
}

int mt_outfile_claim(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		     struct mt_error *err)
{
	int ret = mt_outfile_open(file, path, mode, replace, err);

	if (ret || !file->is_pending)
		return ret;
	mt_writer_lock_take(file->fd);
	ret = give_name(file, false, err);
	if (ret == -EEXIST) {
		const int fd = mt_lock_path(file->path, 0);

		file->replaced_fd = MT_MAX(fd, -1);
		ret = fd == -EBUSY ? refuse_busy(path, err) : replace ? 0 : ret;
	}
	if (ret)
		mt_outfile_discard(file);
	return ret;
}

int mt_outfile_commit(struct mt_outfile *file, struct mt_error *err)
{
	/* A network file system may report a full disk only when a descriptor is closed. */
	const int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	const int ret = copy >= 0 && close(copy) ?
				mt_fail_errno(err, "cannot write %s", file->path) :
				mt_outfile_publish(file, err);

	if (!ret)
		file->created = false;
	mt_outfile_discard(file);
	return ret;
}

void mt_outfile_discard(struct mt_outfile *file)
{
	if (file->temporary[0])
		unlink(file->temporary);
	else if (file->created && !file->is_pending)
		unlink(file->path);
	if (file->fd >= 0)
		close(file->fd);
	release_replaced(file);
	file->fd = -1;
	file->temporary[0] = '\0';
	file->created = file->is_pending = false;
}

int mt_scratch_file(struct mt_error *err)
{
	const char *folder = getenv("TMPDIR");
	char path[PATH_MAX];
	int fd;

	folder = folder && *folder ? folder : "/tmp";
	snprintf(path, sizeof(path), "%s/mlx5trace.XXXXXX", folder);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return mt_fail_errno(err, "cannot create a scratch file in %s (TMPDIR)", folder);
	unlink(path);
	return fd;
}
