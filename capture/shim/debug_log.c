#include "capture/shim/debug_log.h"

#include "capture/shim/session.h"

#define PIECE_BYTES 4096

/* The stream has no buffer, so this runs once for each fprintf(), on the thread that called it. */
static ssize_t take_text(void *cookie, const char *text, size_t size)
{
	const struct shim_subject subject = shim_about_device((uint8_t)(uintptr_t)cookie);

	for (size_t at = 0; at < size; at += PIECE_BYTES)
		shim_emit(MT_MESSAGE_TEXT, subject, 0, 0, text + at,
			  MT_MIN(size - at, PIECE_BYTES));
	return (ssize_t)size;
}

FILE *shim_debug_stream(const char *path, const char *mode)
{
	/* The name comes first, so that no other fopen() makes a process join the session. */
	if (!path || !mode || mode[0] != 'a' || !strstr(path, MT_DEBUG_FILE_STEM))
		return NULL;
	shim_attach();
	if (!shim_process.session || strcmp(path, shim_process.session->debug_file) != 0)
		return NULL;

	/* libmlx5 opens the file for each context, just after the context's device. */
	FILE *stream = fopencookie((void *)(uintptr_t)shim_self.opened_device, "w",
				   (cookie_io_functions_t){ .write = take_text });

	if (stream)
		setvbuf(stream, NULL, _IONBF, 0);
	return stream;
}
