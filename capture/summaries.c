/* Summaries hold no records, so they are kept apart from the inputs that are merged. */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/inputs.h"
#include "trace/format.h"
#include "trace/summary_file.h"

#define PIPE_WAIT_MS 2

/* Looks at the start of a pipe and leaves it there. */
static bool is_piped_summary(int fd)
{
	struct pollfd writer = { .fd = fd };
	uint8_t head[MT_SUMMARY_SNIFF_BYTES];
	ssize_t size;
	int copy[2];

	if (pipe2(copy, O_CLOEXEC))
		return false;
	for (;;) {
		const bool has_ended = writer.revents;

		size = tee(fd, copy[1], sizeof(head), 0);
		size = size > 0 ? read(copy[0], head, sizeof(head)) : 0;
		if (size <= 0 || size == sizeof(head) || has_ended ||
		    memcmp(head, MT_FILE_MAGIC, MT_MIN((size_t)size, MT_FILE_MAGIC_BYTES)) != 0)
			break;
		poll(&writer, 1, PIPE_WAIT_MS);
	}
	close(copy[0]);
	close(copy[1]);
	return size > 0 && mt_summary_sniff(head, (size_t)size);
}

/* The descriptor of ours that a path stands for, or -1. A named pipe cannot be opened twice. */
static int descriptor_of(const char *path)
{
	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdin"))
		return STDIN_FILENO;
	return strncmp(path, "/dev/fd/", strlen("/dev/fd/")) ?
		       -1 :
		       (int)strtol(path + strlen("/dev/fd/"), NULL, 10);
}

static bool is_stored_summary(const struct mt_inputs *inputs, uint32_t nth)
{
	struct mt_stream *stream;
	const uint8_t *head;
	struct mt_error err;
	ssize_t size;
	bool found;

	if (mt_inputs_stream(inputs, nth, NULL, &stream, &err))
		return false;
	size = mt_stream_peek(stream, MT_SUMMARY_SNIFF_BYTES, &head, &err);
	found = size > 0 && mt_summary_sniff(head, (size_t)size);
	mt_stream_close(stream);
	return found;
}

/* Returns 1 if it is one. A summary is read twice, so one that has no path is copied. */
static int is_summary(struct mt_inputs *inputs, uint32_t nth, struct mt_error *err)
{
	struct mt_input_file *file = &inputs->files.items[nth];
	const int fd = descriptor_of(file->path);
	uint8_t head[MT_SUMMARY_SNIFF_BYTES];
	struct stat info;
	bool found;
	int ret;

	if (file->spool_fd >= 0)
		return is_stored_summary(inputs, nth);
	if (fd < 0 ? stat(file->path, &info) : fstat(fd, &info))
		return 0;
	inputs->has_pipe |= !S_ISREG(info.st_mode) || fd >= 0;
	if (fd < 0)
		return S_ISREG(info.st_mode) && is_stored_summary(inputs, nth);
	if (S_ISFIFO(info.st_mode))
		found = !inputs->options.follow_until && is_piped_summary(fd);
	else
		found = pread(fd, head, sizeof(head), 0) == sizeof(head) &&
			mt_summary_sniff(head, sizeof(head));
	ret = found ? mt_inputs_spool(file, &inputs->options, err) : 0;
	return ret ? ret : found;
}

int mt_inputs_set_summaries_aside(struct mt_inputs *inputs, struct mt_error *err)
{
	size_t kept = 0;
	int ret = 0;

	for (uint32_t i = 0; i < inputs->files.count; i++) {
		struct mt_input_file *aside = NULL;

		if (ret >= 0)
			ret = is_summary(inputs, i, err);
		if (ret > 0)
			aside = mt_vec_push(&inputs->summaries);
		if (ret > 0 && !aside)
			ret = mt_fail_memory(err);
		*(aside ? aside : &inputs->files.items[kept++]) = inputs->files.items[i];
	}
	inputs->files.count = kept;
	return MT_MIN(ret, 0);
}

size_t mt_inputs_summary_count(const struct mt_inputs *inputs)
{
	return inputs->summaries.count;
}

const char *mt_inputs_summary(const struct mt_inputs *inputs, size_t nth, int *fd)
{
	const struct mt_input_file *file = &inputs->summaries.items[nth];

	*fd = file->spool_fd;
	return strcmp(file->path, "-") ? file->path : "standard input";
}

bool mt_inputs_have_pipe(const struct mt_inputs *inputs)
{
	return inputs->has_pipe;
}

bool mt_inputs_are_listed(const struct mt_inputs *inputs)
{
	return inputs->files.items[0].from_directory;
}

const struct mt_origins *mt_inputs_origins(const struct mt_inputs *inputs)
{
	return &inputs->origins;
}
