#include "base/outfile.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_replacement(struct mt_outfile *file, const char *path, mode_t mode,
			    struct mt_error *err)
{
	const mode_t mask = umask(0);

	umask(mask);
	/* Replace what a link points to, not the link. */
	if (!realpath(path, file->path))
		return mt_fail_errno(err, "cannot replace %s", path);
	snprintf(file->temporary, sizeof(file->temporary), "%s.XXXXXX", file->path);
	file->fd = mkostemp(file->temporary, O_CLOEXEC);
	if (file->fd < 0)
		return mt_fail_errno(err, "cannot create a file beside %s to replace it", path);
	fchmod(file->fd, mode & ~mask);
	file->created = true;
	return 0;
}

int mt_outfile_open(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		    struct mt_error *err)
{
	struct stat info;

	*file = (struct mt_outfile){ .fd = -1 };
	mt_copy_text(file->path, sizeof(file->path), path);
	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout")) {
		mt_copy_text(file->path, sizeof(file->path), "standard output");
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	} else if (stat(path, &info)) {
		file->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		file->created = file->fd >= 0;
	} else if (!S_ISREG(info.st_mode)) {
		file->fd = open(path, O_WRONLY | O_CLOEXEC);
	} else if (replace) {
		return open_replacement(file, path, mode, err);
	} else {
		return mt_fail(err, EEXIST, "%s exists; give --force to replace it", path);
	}
	return file->fd < 0 ? mt_fail_errno(err, "cannot create %s", file->path) : 0;
}

int mt_outfile_publish(struct mt_outfile *file, struct mt_error *err)
{
	if (file->temporary[0] && rename(file->temporary, file->path))
		return mt_fail_errno(err, "cannot replace %s", file->path);
	file->temporary[0] = '\0';
	return 0;
}

int mt_outfile_commit(struct mt_outfile *file, struct mt_error *err)
{
	/* A network file system may report a full disk only now. */
	const int ret = close(file->fd) ? mt_fail_errno(err, "cannot write %s", file->path) :
					  mt_outfile_publish(file, err);

	file->fd = -1;
	if (ret)
		mt_outfile_discard(file);
	file->created = false;
	return ret;
}

void mt_outfile_discard(struct mt_outfile *file)
{
	if (file->fd >= 0)
		close(file->fd);
	if (file->created)
		unlink(file->temporary[0] ? file->temporary : file->path);
	file->fd = -1;
	file->created = false;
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
