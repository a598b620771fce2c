/* Creating an output file without harming what is already there. */
#ifndef MT_BASE_OUTFILE_H
#define MT_BASE_OUTFILE_H

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct mt_outfile {
	int fd;
	bool created; /* a regular file that we made, under path or temporary */
	char path[PATH_MAX];
	char temporary[PATH_MAX + 16]; /* empty unless path is being replaced */
};

/*
 * "-" is standard output; devices and pipes are written as they are. An existing file is refused
 * unless replace is set, and then it stays until mt_outfile_publish() or mt_outfile_commit().
 */
int mt_outfile_open(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		    struct mt_error *err);
/* Gives the file its name now, for output that is read while it grows. It stays open. */
int mt_outfile_publish(struct mt_outfile *file, struct mt_error *err);
/* Closes the file and gives it its name. On failure it is discarded. */
int mt_outfile_commit(struct mt_outfile *file, struct mt_error *err);
/* Closes the file, and removes it if we made it. */
void mt_outfile_discard(struct mt_outfile *file);

/* An open file with no name, under $TMPDIR. Returns its descriptor or a negative errno. */
int mt_scratch_file(struct mt_error *err);

#endif
