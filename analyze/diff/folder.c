#include "analyze/diff/folder.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

/* What is directly in a folder. */
struct listing {
	MT_VEC(char *) paths;
	MT_VEC(struct mt_run_file)
	files; /* those that are usable; a file's id is its place in paths */
};

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int list_folder(const char *path, struct listing *listing, struct mt_error *err)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, is_visible, versionsort);
	bool ok;

	if (count < 0)
		return mt_fail_errno(err, "cannot read %s", path);
	ok = mt_vec_reserve(&listing->paths, (size_t)count) &&
	     mt_vec_reserve(&listing->files, (size_t)count);
	for (int i = 0; i < count; i++) {
		ok = ok &&
		     asprintf(&listing->paths.items[i], "%s%s%s", path,
			      path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name) >= 0;
		listing->paths.count += ok;
		free(entries[i]);
	}
	free(entries);
	return ok ? 0 : mt_fail_memory(err);
}

static int scan_file(const struct mt_run_visitor *visitor, const char *path,
		     struct mt_run_file *file, struct mt_error *err)
{
	const int ret = visitor->scan(path, file, err);

	if (!ret && !file->entries && !file->last_ns)
		return mt_fail(err, ENODATA, "%s holds no entries", path);
	return ret;
}

static void scan_files(struct listing *listing, const struct mt_run_visitor *visitor)
{
	for (size_t i = 0; i < listing->paths.count; i++) {
		struct mt_run_file file = { .id = i, .rank = MT_NO_RANK };
		struct mt_error why;

		if (scan_file(visitor, listing->paths.items[i], &file, &why)) {
			visitor->skipped(why.text);
			free(file.contents.items);
		} else {
			listing->files.items[listing->files.count++] = file;
		}
	}
}

static int drop_copies(struct listing *listing, const struct mt_run_visitor *visitor,
		       struct mt_error *err)
{
	struct mt_run_file *files = listing->files.items;
	size_t kept = 0;

	if (!mt_run_files_find_copies(files, listing->files.count))
		return mt_fail_memory(err);
	for (size_t i = 0; i < listing->files.count; i++) {
		struct mt_error why;

		if (!files[i].is_copy) {
			files[kept++] = files[i];
			continue;
		}
		mt_error_set(&why, "%s holds only what other files hold",
			     listing->paths.items[files[i].id]);
		visitor->skipped(why.text);
		free(files[i].contents.items);
	}
	listing->files.count = kept;
	return 0;
}

static int visit_runs(const struct listing *listing, enum mt_folder_kind kind,
		      const struct mt_run_visitor *visitor, struct mt_error *err)
{
	struct mt_run_file *files = listing->files.items;
	const size_t count = listing->files.count;
	char **paths = calloc(count, sizeof(*paths));
	size_t taken = 0;
	int ret = 0;

	if (!paths)
		return mt_fail_memory(err);
	if (kind == MT_FOLDER_AUTO)
		mt_run_files_group(files, count);
	for (size_t i = 0; i < count && !ret; i++) {
		paths[taken++] = listing->paths.items[files[i].id];
		if (kind == MT_FOLDER_RUNS || i + 1 == count || files[i + 1].run != files[i].run) {
			ret = visitor->visit(visitor->arg, paths, taken, err);
			taken = 0;
		}
	}
	free(paths);
	return ret;
}

int mt_for_each_run(char *path, enum mt_folder_kind kind, const struct mt_run_visitor *visitor,
		    struct mt_error *err)
{
	struct listing listing = { 0 };
	struct stat status;
	int ret = 0;

	if (kind != MT_FOLDER_JOB && !stat(path, &status) && S_ISDIR(status.st_mode))
		ret = list_folder(path, &listing, err);
	if (!ret && listing.paths.count > 1)
		scan_files(&listing, visitor);
	if (!ret && listing.files.count && kind == MT_FOLDER_AUTO)
		ret = drop_copies(&listing, visitor, err);
	if (!ret && listing.files.count)
		ret = visit_runs(&listing, kind, visitor, err);
	else if (!ret)
		ret = visitor->visit(visitor->arg, &path, 1, err);
	for (size_t i = 0; i < listing.paths.count; i++)
		free(listing.paths.items[i]);
	for (size_t i = 0; i < listing.files.count; i++)
		free(listing.files.items[i].contents.items);
	free(listing.paths.items);
	free(listing.files.items);
	return ret;
}
