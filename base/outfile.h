/* Creating an output file without harming what is already there. */
#ifndef MT_BASE_OUTFILE_H
#define MT_BASE_OUTFILE_H

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct mt_outfile {
	int fd;
	int replaced_fd; /* holds the lock on the file that a claim will replace, or -1 */
	bool replace;
	bool is_pending; /* it does not have its name yet */
	bool created; /* a regular file that we made */
	char path[PATH_MAX];
	/* The hidden name of a pending file, on a file system that has no O_TMPFILE; or empty. */
	char temporary[PATH_MAX + 48];
};

/*
 * "-" is standard output; devices and pipes are written as they are. A regular file gets its name
 * only in mt_outfile_publish() or mt_outfile_commit(), so an interruption leaves none. An existing
 * file is refused with -EEXIST unless replace is set, and with -EBUSY while it is being recorded.
 */
int mt_outfile_open(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		    struct mt_error *err);
/* The same for a recording: it holds the name from now until it is closed. */
int mt_outfile_claim(struct mt_outfile *file, const char *path, mode_t mode, bool replace,
		     struct mt_error *err);
/*
 * Takes the lock of base/writer_lock.h on a file, which O_CREAT in flags makes if need be. Returns
 * the descriptor that holds it, or a negative errno: -EBUSY if another has it.
 */
int mt_lock_path(const char *path, int flags);
bool mt_path_is_locked(const char *path);
/* Gives the file its name now, for output that is read while it grows. It stays open. */
int mt_outfile_publish(struct mt_outfile *file, struct mt_error *err);
/* Closes the file and gives it its name. On failure it is discarded. */
int mt_outfile_commit(struct mt_outfile *file, struct mt_error *err);
/* Closes the file, and removes it if we made it. */
void mt_outfile_discard(struct mt_outfile *file);

/* An open file with no name, under $TMPDIR. Returns its descriptor or a negative errno. */
int mt_scratch_file(struct mt_error *err);

#endif
