#include "capture/collector/flight_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"

struct contents {
	size_t ours, foreign;
	bool has_lock;
};

struct mt_flight_path mt_flight_path(const struct mt_flight_folder *folder, const char *name)
{
	struct mt_flight_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", folder->path, name);
	return path;
}

struct mt_flight_path mt_flight_segment_path(const struct mt_flight_folder *folder, uint32_t number)
{
	char name[32];

	snprintf(name, sizeof(name), "entries-%08u.mlx5t", number);
	return mt_flight_path(folder, name);
}

static bool is_ours(const char *name)
{
	return !fnmatch("entries-[0-9][0-9][0-9][0-9][0-9][0-9][0-9]*[0-9].mlx5t", name, 0) ||
	       !fnmatch(MT_FLIGHT_ROTATED "*", name, 0) || !strcmp(name, MT_FLIGHT_OBJECTS);
}

/* Counts the visible files, and may remove those of a flight recorder. */
static struct contents look_into(const char *path, bool remove)
{
	DIR *folder = opendir(path);
	const struct dirent *file;
	struct contents contents = { 0 };

	while (folder && (file = readdir(folder))) {
		contents.has_lock |= !strcmp(file->d_name, MT_FLIGHT_LOCK);
		if (!is_ours(file->d_name))
			contents.foreign += file->d_name[0] != '.';
		else if (!remove || unlinkat(dirfd(folder), file->d_name, 0))
			contents.ours++;
	}
	if (folder)
		closedir(folder);
	return contents;
}

bool mt_flight_is_at(const char *path)
{
	const struct contents contents = look_into(path, false);

	return contents.ours || contents.has_lock;
}

static int take_lock(struct mt_flight_folder *folder, struct mt_error *err)
{
	const int fd = folder->is_file ?
			       mt_lock_path(folder->path, 0) :
			       mt_lock_path(mt_flight_path(folder, MT_FLIGHT_LOCK).text, O_CREAT);

	if (fd < 0)
		return mt_fail(err, -fd, "cannot record to %s: %s", folder->path, strerror(-fd));
	if (folder->lock_fd >= 0)
		close(folder->lock_fd);
	folder->lock_fd = fd;
	return 0;
}

int mt_flight_folder_claim(struct mt_flight_folder *folder, const char *path, bool replace,
			   struct mt_error *err)
{
	struct stat info;

	*folder = (struct mt_flight_folder){ .lock_fd = -1 };
	mt_copy_text(folder->path, sizeof(folder->path), path);
	if (!strcmp(path, "-"))
		return mt_fail(err, EINVAL, "--last writes a directory; give -o a path");
	if ((mkdir(path, 0700) && errno != EEXIST) || stat(path, &info))
		return mt_fail_errno(err, "cannot create %s", path);
	folder->is_file = S_ISREG(info.st_mode);

	const bool is_usable = folder->is_file || S_ISDIR(info.st_mode);
	int ret = is_usable ? take_lock(folder, err) : 0;
	const struct contents contents = look_into(path, false);

	folder->holds_earlier = !S_ISDIR(info.st_mode) || contents.ours || contents.foreign;
	if (!ret && folder->holds_earlier && !replace)
		ret = mt_fail(err, EEXIST, "%s exists; give --force to replace it", path);
	else if (!ret && (!is_usable || contents.foreign))
		ret = mt_fail(err, EEXIST, "%s is not a trace, so it is not replaced", path);
	if (ret)
		mt_flight_folder_release(folder);
	return ret;
}

int mt_flight_folder_clear(struct mt_flight_folder *folder, struct mt_error *err)
{
	folder->holds_earlier = false;
	if (!folder->is_file) {
		look_into(folder->path, true);
		return 0;
	}
	folder->is_file = false;
	if (unlink(folder->path) || (mkdir(folder->path, 0700) && errno != EEXIST))
		return mt_fail_errno(err, "cannot replace %s", folder->path);
	return take_lock(folder, err);
}

void mt_flight_folder_release(struct mt_flight_folder *folder)
{
	if (folder->lock_fd < 0)
		return;
	if (!folder->is_file)
		unlink(mt_flight_path(folder, MT_FLIGHT_LOCK).text);
	if (!folder->holds_earlier)
		rmdir(folder->path);
	close(folder->lock_fd);
	folder->lock_fd = -1;
}
