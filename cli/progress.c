#include "cli/progress.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/out.h"
#include "base/units.h"

/* The line appears this long after the start, and after any other output on the terminal. */
#define QUIET_NS (500 * MT_NS_PER_MS)
#define REDRAW_NS (200 * MT_NS_PER_MS)
/* The rate is measured from this share of the input on, after the files have been opened. */
#define WARM_UP_SHARE 500
#define LINE_BYTES 80

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	uint64_t planned_bytes, earlier_bytes; /* of all readings; of those that have ended */
	uint64_t start_ns, due_ns;
	uint64_t warm_ns, warm_bytes; /* 0 until the warm-up is over */
	int shown_columns;
	bool is_mid_line; /* other output has left the cursor there */
	bool is_off;
} state;

/* Spaces work on any terminal, and in a record of one. The cursor is left at the line's start. */
static void show(const char *text)
{
	struct winsize size = { 0 };
	char line[LINE_BYTES + 3];
	int columns = (int)strlen(text);

	if (!columns && !state.shown_columns)
		return;
	if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col) {
		columns = MT_MIN(columns, size.ws_col - 1);
		state.shown_columns = MT_MIN(state.shown_columns, size.ws_col - 1);
	}

	const int bytes =
		snprintf(line, sizeof(line), "\r%-*.*s\r", state.shown_columns, columns, text);

	state.shown_columns = columns;
	state.is_off |= write(STDERR_FILENO, line, (size_t)bytes) < 0;
}

static bool is_piped_output(int fd)
{
	struct stat info, output;

	return !fstat(fd, &info) && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)) &&
	       !fstat(STDOUT_FILENO, &output) && info.st_dev == output.st_dev &&
	       info.st_ino == output.st_ino;
}

/* What reads our standard output, as grep or less does, may show it on the terminal at any time. */
static void before_write(int fd, const char *bytes, size_t size)
{
	const bool is_piped = is_piped_output(fd);

	if (!size || (!is_piped && !isatty(fd)))
		return;
	pthread_mutex_lock(&lock);
	show("");
	state.is_off |= is_piped;
	state.is_mid_line = bytes[size - 1] != '\n';
	state.due_ns = mt_clock_ns(CLOCK_MONOTONIC) + QUIET_NS;
	pthread_mutex_unlock(&lock);
}

bool cli_progress_is_shown(void)
{
	if (!state.start_ns && isatty(STDERR_FILENO)) {
		state.start_ns = mt_clock_ns(CLOCK_MONOTONIC);
		state.due_ns = state.start_ns + QUIET_NS;
		mt_watch_writes(before_write);
	}
	return state.start_ns;
}

void cli_progress_plan(uint64_t bytes)
{
	state.planned_bytes = bytes;
	state.earlier_bytes = state.warm_ns = 0;
}

static bool is_in_background(void)
{
	const pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

static struct mt_shown show_seconds(double exact_s)
{
	const unsigned int seconds = (unsigned int)MT_MIN(exact_s + 1, 1e9);
	struct mt_shown shown;

	if (seconds < 60)
		snprintf(shown.text, sizeof(shown.text), "%u s", seconds);
	else if (seconds < 3600)
		snprintf(shown.text, sizeof(shown.text), "%u min %u s", seconds / 60, seconds % 60);
	else
		snprintf(shown.text, sizeof(shown.text), "%u h %u min", seconds / 3600,
			 seconds / 60 % 60);
	return shown;
}

static void draw(uint64_t done_bytes, uint64_t total_bytes, uint64_t now_ns)
{
	const double elapsed_s = (double)(now_ns - state.start_ns) / MT_NS_PER_S;
	char text[LINE_BYTES], left[48] = "";

	if (total_bytes == MT_UNKNOWN_BYTES) {
		snprintf(text, sizeof(text), "mlx5trace: read %.16s, at %.16s a second",
			 mt_show_bytes((double)done_bytes).text,
			 mt_show_bytes((double)done_bytes / elapsed_s).text);
		show(text);
		return;
	}
	if (state.warm_ns && done_bytes > state.warm_bytes)
		snprintf(left, sizeof(left), ", about %s left",
			 show_seconds((double)(now_ns - state.warm_ns) / MT_NS_PER_S *
				      (double)(total_bytes - done_bytes) /
				      (double)(done_bytes - state.warm_bytes))
				 .text);
	snprintf(text, sizeof(text), "mlx5trace: read %u%%%s",
		 (unsigned int)(100.0 * (double)done_bytes / (double)(total_bytes + 1)), left);
	show(text);
}

void cli_progress(const struct mt_read_progress *progress)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);

	pthread_mutex_lock(&lock);

	const uint64_t done_bytes = state.earlier_bytes + progress->done_bytes;
	const uint64_t total_bytes =
		progress->total_bytes == MT_UNKNOWN_BYTES ?
			MT_UNKNOWN_BYTES :
			MT_MAX(state.planned_bytes,
			       MT_MAX(done_bytes, state.earlier_bytes + progress->total_bytes));

	if (!state.warm_ns && done_bytes > total_bytes / WARM_UP_SHARE) {
		state.warm_ns = now_ns;
		state.warm_bytes = done_bytes;
	}
	if (progress->has_ended)
		state.earlier_bytes = done_bytes;
	if (progress->has_ended && (done_bytes >= total_bytes || total_bytes == MT_UNKNOWN_BYTES)) {
		show("");
	} else if (now_ns >= state.due_ns && !state.is_off && !state.is_mid_line) {
		state.due_ns = now_ns + REDRAW_NS;
		if (!is_in_background())
			draw(done_bytes, total_bytes, now_ns);
	}
	pthread_mutex_unlock(&lock);
}

void cli_progress_of_skim(const struct mt_read_progress *progress)
{
	struct mt_read_progress scaled = *progress;

	scaled.done_bytes /= CLI_SKIM_SHARE;
	if (scaled.total_bytes != MT_UNKNOWN_BYTES)
		scaled.total_bytes /= CLI_SKIM_SHARE;
	cli_progress(&scaled);
}

void cli_progress_erase(void)
{
	pthread_mutex_lock(&lock);
	show("");
	pthread_mutex_unlock(&lock);
}
