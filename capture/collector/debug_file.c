#include "capture/collector/debug_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/log/parser.h"

#define READ_BYTES (1 << 20)
#define DEBUG_ONLY_TEXT "dump cqe for cqn"

/* A plain file, not a pipe, so that a writer comes to no harm if we are killed. */
struct mt_debug_file {
	struct mt_recording *recording;
	struct mt_log_parser *parser;
	char path[sizeof(((struct mt_shm_header *)0)->debug_file)];
	int fd;
	off_t offset;
};

static int create(struct mt_debug_file *file, struct mt_error *err)
{
	const char *folder = getenv("TMPDIR");

	/* The command may change its directory. */
	if (!folder || folder[0] != '/' || strlen(folder) > sizeof(file->path) - 32)
		folder = "/tmp";
	snprintf(file->path, sizeof(file->path), "%s" MT_DEBUG_FILE_STEM "XXXXXX", folder);
	file->fd = mkostemp(file->path, O_CLOEXEC);
	return file->fd < 0 ? mt_fail_errno(err, "cannot create a file in %s (TMPDIR)", folder) : 0;
}

int mt_debug_file_new(struct mt_recording *recording, struct mt_debug_file **result,
		      struct mt_error *err)
{
	/* Its number keeps the logs of different recordings apart when they are read together. */
	const struct mt_source_context context = { .origins = &recording->origins,
						   .input = (uint32_t)getpid() };
	struct mt_debug_file *file = calloc(1, sizeof(*file));

	if (!file)
		return mt_fail_memory(err);
	file->recording = recording;

	int ret = create(file, err);

	if (!ret)
		ret = mt_log_parser_new(&context, &file->parser, err);
	if (ret) {
		mt_debug_file_free(file);
		return ret;
	}
	*result = file;
	return 0;
}

const char *mt_debug_file_path(const struct mt_debug_file *file)
{
	return file->path;
}

static void take_records(struct mt_debug_file *file)
{
	const struct mt_record *record;
	struct mt_error err;
	int ret;

	while ((ret = mt_log_parser_next(file->parser, &record, &err)) == 1)
		mt_sink_add(file->recording->sink, record);
	if (ret)
		mt_sink_fail(file->recording->sink, &err);
}

/* A file that was truncated or replaced is read from its start, as a new run. */
static void follow_name(struct mt_debug_file *file)
{
	struct stat named, opened;

	if (stat(file->path, &named) || fstat(file->fd, &opened) ||
	    (named.st_ino == opened.st_ino && opened.st_size >= file->offset))
		return;

	const int fd = open(file->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return;
	close(file->fd);
	file->fd = fd;
	if (!file->offset)
		return;
	file->offset = 0;
	mt_log_parser_end(file->parser);
	take_records(file);
	mt_log_parser_restart(file->parser);
}

enum mt_round mt_debug_file_round(struct mt_debug_file *file)
{
	char *room = mt_log_parser_room(file->parser, READ_BYTES);
	const ssize_t size = room ? pread(file->fd, room, READ_BYTES, file->offset) : 0;

	if (size <= 0) {
		mt_log_parser_flush(file->parser);
		take_records(file);
		follow_name(file);
		return MT_ROUND_IDLE;
	}
	mt_log_parser_fed(file->parser, (size_t)size);
	take_records(file);
	if ((file->offset + size) / READ_BYTES != file->offset / READ_BYTES)
		fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  (file->offset + size) / READ_BYTES * READ_BYTES);
	file->offset += size;
	return size == READ_BYTES ? MT_ROUND_BEHIND : MT_ROUND_BUSY;
}

void mt_debug_file_finish(struct mt_debug_file *file)
{
	/* The second time is for a file that turned out to have been replaced. */
	for (int i = 0; i < 2; i++) {
		while (mt_debug_file_round(file) == MT_ROUND_BEHIND)
			;
		follow_name(file);
	}
	mt_log_parser_end(file->parser);
	take_records(file);
}

void mt_debug_file_free(struct mt_debug_file *file)
{
	if (!file)
		return;
	if (file->fd >= 0) {
		close(file->fd);
		unlink(file->path);
	}
	if (file->parser)
		mt_log_parser_free(file->parser);
	free(file);
}

bool mt_is_debug_library(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat info;
	bool found = false;

	if (fd < 0)
		return false;

	void *bytes = fstat(fd, &info) ?
			      MAP_FAILED :
			      mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes != MAP_FAILED) {
		found = memmem(bytes, (size_t)info.st_size, DEBUG_ONLY_TEXT,
			       strlen(DEBUG_ONLY_TEXT));
		munmap(bytes, (size_t)info.st_size);
	}
	close(fd);
	return found;
}
