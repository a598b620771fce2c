/* A lane's steps, kept in a scratch file so that memory does not grow with the trace. */
#ifndef MT_REPLAY_SCRIPT_SCRIPT_H
#define MT_REPLAY_SCRIPT_SCRIPT_H

#include "replay/script/step.h"

struct mt_script;

/* One script for each lane of a layout. All zero is empty. */
struct mt_scripts {
	struct mt_script **of_lane;
	size_t count;
	struct mt_script_file *file;
};

int mt_scripts_new(struct mt_scripts *scripts, size_t lanes, struct mt_error *err);
void mt_scripts_free(struct mt_scripts *scripts);

/* The scratch file that they share, since a job has more lanes than a process has descriptors. */
struct mt_script_file {
	int fd;
	_Atomic uint64_t end; /* of what is given out; threads write their scripts' last bytes */
};

/* NULL when out of memory. Release with free(). */
struct mt_script *mt_script_new(struct mt_script_file *file);
/* Only before the first rewind. */
int mt_script_add(struct mt_script *script, const struct mt_step *step, struct mt_error *err);
/* How much disk it takes. */
uint64_t mt_script_bytes(const struct mt_script *script);

int mt_script_rewind(struct mt_script *script, struct mt_error *err);
/* Returns 1 with a step that is valid until the next call, 0 at the end, or a negative errno. */
int mt_script_next(struct mt_script *script, const struct mt_step **step, struct mt_error *err);
/* Reads ahead if little is left, so that mt_script_next() need not. Takes a few microseconds. */
int mt_script_read_ahead(struct mt_script *script, struct mt_error *err);

#endif
