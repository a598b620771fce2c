#include "capture/inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/out.h"
#include "base/outfile.h"
#include "base/rawfile.h"
#include "capture/ahead.h"
#include "capture/collector/flight_folder.h"

#define DEPTH_MAX 16
#define HELD_OPEN_MAX 256
/* So many files cost little side by side. */
#define SIDE_BY_SIDE_FILES 256

static bool is_standard_input(const char *path)
{
	return !strcmp(path, "-");
}

static int stat_input(const char *path, struct stat *info)
{
	return is_standard_input(path) ? fstat(STDIN_FILENO, info) : stat(path, info);
}

int mt_inputs_spool(struct mt_input_file *file, const struct mt_input_options *options,
		    struct mt_error *err)
{
	struct mt_rawfile pipe = { .name = file->path, .fd = -1 };
	uint8_t buffer[65536];
	ssize_t got = mt_rawfile_open(&pipe, is_standard_input(file->path), err);

	if (got)
		return (int)got;
	got = file->spool_fd = mt_scratch_file(err);
	while (got >= 0 && (got = mt_rawfile_read(&pipe, buffer, sizeof(buffer), err)) > 0) {
		const int ret = mt_write_all(file->spool_fd, buffer, (size_t)got);

		if (ret)
			got = mt_fail(err, -ret,
				      "cannot keep a copy of the piped input in TMPDIR: %s",
				      strerror(-ret));
		if (options->progress)
			options->progress(
				&(struct mt_read_progress){ pipe.offset, MT_UNKNOWN_BYTES, false });
	}
	file->bytes = pipe.offset;
	mt_rawfile_close(&pipe);
	return (int)got;
}

static int add_file(struct mt_inputs *inputs, const char *path, const struct stat *info,
		    bool from_directory, struct mt_error *err)
{
	struct mt_input_file *file;

	if (inputs->files.count == MT_INPUT_FILES_MAX)
		return mt_fail(err, E2BIG, "more than %d input files; that is the limit",
			       MT_INPUT_FILES_MAX);
	file = mt_vec_push(&inputs->files);
	if (!file)
		return mt_fail_memory(err);
	*file = (struct mt_input_file){ .spool_fd = -1, .from_directory = from_directory };
	file->bytes = S_ISREG(info->st_mode) ? (uint64_t)info->st_size : MT_UNKNOWN_BYTES;
	if (asprintf(&file->path, "%s", path) >= 0)
		return 0;
	inputs->files.count--;
	return mt_fail_memory(err);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static bool is_running_flight(const char *path)
{
	char lock[PATH_MAX + 16];

	snprintf(lock, sizeof(lock), "%s/" MT_FLIGHT_LOCK, path);
	return mt_path_is_locked(lock);
}

/*
 * Opens a flight recorder's files now, before more are rotated away. The segments come first, so
 * that what is moved out of one meanwhile is in the other files when they are opened.
 */
static void hold_open(struct mt_inputs *inputs, size_t first)
{
	const size_t most = MT_MIN(HELD_OPEN_MAX, mt_rawfiles_held_max() / 2);

	for (size_t i = first; i < inputs->files.count; i++)
		inputs->files.items[i].is_of_running_flight = true;
	for (size_t i = inputs->files.count; i-- > first && inputs->held_open < most;) {
		struct mt_input_file *file = &inputs->files.items[i];

		if (file->spool_fd < 0)
			file->spool_fd = open(file->path, O_RDONLY | O_CLOEXEC);
		inputs->held_open++;
	}
}

static int add_directory(struct mt_inputs *inputs, const char *path, int depth,
			 struct mt_error *err)
{
	const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
	const size_t first = inputs->files.count;
	struct dirent **entries;
	const int count = scandir(path, &entries, is_visible, versionsort);
	int ret = 0;

	if (count < 0)
		return mt_fail_errno(err, "cannot list %s", path);
	for (int i = 0; i < count; i++) {
		char child[PATH_MAX];
		struct stat info;

		snprintf(child, sizeof(child), "%s%s%s", path, slash, entries[i]->d_name);
		free(entries[i]);
		/* A link to a file counts; one to a directory could lead back here. */
		if (!ret && depth < DEPTH_MAX && !lstat(child, &info) && S_ISDIR(info.st_mode))
			ret = add_directory(inputs, child, depth + 1, err);
		else if (!ret && !stat(child, &info) && S_ISREG(info.st_mode))
			ret = add_file(inputs, child, &info, true, err);
	}
	free(entries);
	if (!ret && !inputs->options.follow_until && !inputs->options.names_only &&
	    is_running_flight(path))
		hold_open(inputs, first);
	return ret;
}

static int add_path(struct mt_inputs *inputs, const char *path, struct mt_error *err)
{
	const size_t before = inputs->files.count;
	struct stat info = { 0 };
	int ret;

	if (stat_input(path, &info) && !(errno == ENOENT && inputs->options.follow_until))
		return mt_fail_errno(err, "cannot open %s", path);
	if (is_standard_input(path) || !S_ISDIR(info.st_mode)) {
		ret = add_file(inputs, path, &info, inputs->options.is_listed, err);
		if (!ret && inputs->options.reopen &&
		    (is_standard_input(path) || !S_ISREG(info.st_mode)))
			ret = mt_inputs_spool(&inputs->files.items[before], &inputs->options, err);
		return ret;
	}
	ret = add_directory(inputs, path, 0, err);
	if (!ret && inputs->files.count == before)
		return mt_fail(err, ENOENT, "the directory %s holds no files", path);
	return ret;
}

/* A file that is named twice, as by "run run/a.mlx5t", would count everything twice. */
static int drop_repeats(struct mt_inputs *inputs, struct mt_error *err)
{
	const struct mt_input_options *options = &inputs->options;
	struct mt_map seen = { 0 };
	size_t kept = 0;
	int ret = 0;

	for (size_t i = 0; i < inputs->files.count; i++) {
		struct mt_input_file file = inputs->files.items[i];
		struct stat info;
		const bool known = file.spool_fd < 0 && !stat_input(file.path, &info);

		if (known && mt_map_get(&seen, info.st_dev, info.st_ino)) {
			if (options->note)
				options->note(options->arg, file.path,
					      "given more than once; read once");
			free(file.path);
			continue;
		}
		if (known && !mt_map_put(&seen, info.st_dev, info.st_ino, inputs))
			ret = mt_fail_memory(err);
		inputs->files.items[kept++] = file;
	}
	inputs->files.count = kept;
	mt_map_free(&seen, NULL);
	return ret;
}

int mt_inputs_new(const char *const *paths, size_t count, const struct mt_input_options *options,
		  struct mt_inputs **result, struct mt_error *err)
{
	struct mt_inputs *inputs = calloc(1, sizeof(*inputs));
	int ret = count ? 0 : mt_fail(err, EINVAL, "no input was given");

	if (!inputs)
		return mt_fail_memory(err);
	if (options)
		inputs->options = *options;
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_path(inputs, paths[i], err);
	if (!ret)
		ret = drop_repeats(inputs, err);
	if (!ret && !inputs->options.names_only)
		ret = mt_inputs_sift(inputs, err);
	if (ret) {
		mt_inputs_free(inputs);
		return ret;
	}
	*result = inputs;
	return 0;
}

static void close_files(struct mt_input_file *files, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (files[i].spool_fd >= 0)
			close(files[i].spool_fd);
		free(files[i].path);
	}
}

void mt_inputs_leave_out_all(struct mt_inputs *inputs)
{
	close_files(inputs->files.items, inputs->files.count);
	inputs->files.count = 0;
}

void mt_inputs_free(struct mt_inputs *inputs)
{
	if (!inputs)
		return;
	mt_inputs_drop_plan(inputs);
	mt_inputs_leave_out_all(inputs);
	close_files(inputs->summaries.items, inputs->summaries.count);
	free(inputs->summaries.items);
	free(inputs->files.items);
	mt_origins_free(&inputs->origins);
	free(inputs);
}

/* What a pipe or a followed file has given must be shown before more comes. */
static bool may_wait(const struct mt_inputs *inputs)
{
	struct stat info;

	for (size_t i = 0; i < inputs->files.count; i++) {
		const struct mt_input_file *file = &inputs->files.items[i];

		if (file->spool_fd < 0 && !file->from_directory &&
		    (stat_input(file->path, &info) || !S_ISREG(info.st_mode)))
			return true;
	}
	return inputs->options.follow_until;
}

static int open_selected(void *arg, const struct mt_block_selection *selection,
			 struct mt_source **source, struct mt_error *err)
{
	mt_inputs_drop_plan(arg);
	if (may_wait(arg))
		return mt_inputs_open(arg, source, err);
	if (selection)
		mt_inputs_plan(arg, selection);
	return mt_ahead_open(arg, source, err);
}

static int open_again(void *arg, struct mt_source **source, struct mt_error *err)
{
	return open_selected(arg, NULL, source, err);
}

struct mt_source_factory mt_inputs_factory(struct mt_inputs *inputs)
{
	return (struct mt_source_factory){ open_again, inputs, open_selected };
}

void mt_inputs_allow_ranks_apart(struct mt_inputs *inputs)
{
	inputs->ranks_apart = inputs->files.count > SIDE_BY_SIDE_FILES;
	for (size_t i = 0; i < inputs->files.count; i++)
		inputs->ranks_apart &= inputs->files.items[i].can_reread;
}

uint64_t mt_inputs_bytes(const struct mt_inputs *inputs)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < inputs->files.count; i++)
		if (__builtin_add_overflow(bytes, inputs->files.items[i].bytes, &bytes))
			return MT_UNKNOWN_BYTES;
	return bytes;
}

size_t mt_inputs_count(const struct mt_inputs *inputs)
{
	return inputs->files.count;
}

const char *mt_inputs_path(const struct mt_inputs *inputs, size_t nth)
{
	return inputs->files.items[nth].path;
}

bool mt_inputs_include(const struct mt_inputs *inputs, const char *path)
{
	struct stat output, input;
	/* An empty file that the shell has just made in an input directory has nothing to lose. */
	const bool exists = strcmp(path, "-") ? !stat(path, &output) :
						!fstat(STDOUT_FILENO, &output) && output.st_size;

	for (size_t i = 0; i < inputs->files.count + inputs->summaries.count; i++) {
		const char *name = i < inputs->files.count ?
					   inputs->files.items[i].path :
					   inputs->summaries.items[i - inputs->files.count].path;

		if (!exists && !is_standard_input(name) && !strcmp(name, path))
			return true;
		if (exists && S_ISREG(output.st_mode) && !stat_input(name, &input) &&
		    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
			return true;
	}
	return false;
}
