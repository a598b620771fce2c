/* One file among the inputs: opening it, and what its first bytes say. */
#include <sys/stat.h>
#include <unistd.h>

#include "capture/inputs.h"
#include "capture/sniff.h"
#include "trace/reader.h"

const char *mt_inputs_name(const struct mt_inputs *inputs, uint32_t file)
{
	const char *path = inputs->files.items[file].path;

	return strcmp(path, "-") ? path : "standard input";
}

int mt_inputs_stream(const struct mt_inputs *inputs, uint32_t file,
		     const volatile sig_atomic_t *follow_until, struct mt_stream **stream,
		     struct mt_error *err)
{
	const struct mt_input_file *item = &inputs->files.items[file];

	if (item->spool_fd >= 0)
		return mt_stream_from_file(item->spool_fd, mt_inputs_name(inputs, file), stream,
					   err);
	return mt_stream_open(item->path, follow_until, stream, err);
}

struct mt_source_context mt_inputs_context(const struct mt_inputs *inputs, uint32_t file,
					   struct mt_origins *origins)
{
	return (struct mt_source_context){
		.origins = origins,
		.input = file,
		.name = inputs->files.count > 1 ? mt_inputs_name(inputs, file) : NULL,
	};
}

/* The shell has just made it for this command's output. */
static bool is_our_empty_stream(const struct stat *info)
{
	struct stat stream;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !info->st_size; fd++)
		if (!fstat(fd, &stream) && stream.st_dev == info->st_dev &&
		    stream.st_ino == info->st_ino)
			return true;
	return false;
}

static enum mt_own_output sniff_file(struct mt_inputs *inputs, uint32_t nth)
{
	struct mt_input_file *file = &inputs->files.items[nth];
	enum mt_own_output kind = MT_NOT_OWN_OUTPUT;
	struct mt_stream *stream = NULL;
	const uint8_t *head;
	struct mt_error err;
	struct stat info;

	if (file->spool_fd >= 0 ? fstat(file->spool_fd, &info) :
				  !strcmp(file->path, "-") || stat(file->path, &info))
		return kind;
	if (file->from_directory && is_our_empty_stream(&info))
		return MT_OWN_RESULT;
	if (!S_ISREG(info.st_mode) || mt_inputs_stream(inputs, nth, NULL, &stream, &err))
		return kind;

	const ssize_t size = mt_stream_peek(stream, MT_OUTPUT_SNIFF_BYTES, &head, &err);

	file->can_reread = !inputs->options.follow_until;
	file->is_trace = size > 0 && mt_trace_sniff(head, (size_t)size);
	file->is_plain = !file->is_trace && file->spool_fd < 0 && !mt_stream_is_compressed(stream);
	if (size > 0 && !file->is_trace)
		kind = mt_sniff_own_output(head, (size_t)size, inputs->options.is_column);
	mt_stream_close(stream);
	return kind;
}

static void leave_out(const struct mt_inputs *inputs, struct mt_input_file *file)
{
	const struct mt_input_options *options = &inputs->options;

	if (options->note)
		options->note(options->arg, file->path,
			      "passed over: it is an output of mlx5trace");
	if (file->spool_fd >= 0)
		close(file->spool_fd);
	free(file->path);
}

int mt_inputs_sift(struct mt_inputs *inputs, struct mt_error *err)
{
	struct mt_input_file *files = inputs->files.items;
	const size_t count = inputs->files.count;
	size_t kept = 0, others = 0;
	int ret = 0;

	if (count == 1 && !files[0].from_directory)
		return 0;

	enum mt_own_output *kinds = calloc(count, sizeof(*kinds));

	if (!kinds)
		return mt_fail_memory(err);
	for (uint32_t i = 0; i < count; i++) {
		kinds[i] = sniff_file(inputs, i);
		others += kinds[i] == MT_NOT_OWN_OUTPUT;
	}
	if (count == 1 && (kinds[0] == MT_OWN_RESULT || (kinds[0] && inputs->options.is_listed)))
		ret = mt_fail(err, ENODATA, "%s is an output of mlx5trace", files[0].path);
	for (size_t i = 0; i < count; i++) {
		/* Entries in hex are read if they are asked for, or are all that there is. */
		if (!ret && (kinds[i] == MT_OWN_RESULT ||
			     (kinds[i] == MT_OWN_HEX && files[i].from_directory && others)))
			leave_out(inputs, &files[i]);
		else
			files[kept++] = files[i];
	}
	inputs->files.count = kept;
	free(kinds);
	return kept ? ret : mt_fail(err, ENODATA, "all the files are outputs of mlx5trace");
}
