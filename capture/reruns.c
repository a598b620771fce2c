#include "capture/reruns.h"

#include <limits.h>
#include <stdio.h>

#include "base/units.h"
#include "capture/repeats.h"

#define RERUNS_SHOWN 10

/* The same for all files of one flight recorder. */
static uint64_t recording_of(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const bool is_part = !strncmp(name, "entries-", strlen("entries-")) ||
			     !strcmp(name, "0-objects.mlx5t") || !strcmp(name, "0-rotated.mlx5t");

	return mt_hash(path, is_part ? (size_t)(name - path) : strlen(path), 0);
}

/* NULL when out of memory. */
static struct mt_rank_span *span_of(struct mt_reruns *reruns, const char *file,
				    const struct mt_record *record)
{
	const uint64_t recording = recording_of(file);
	const struct mt_origin *origin = record->origin;
	struct mt_rank_span *span =
		mt_map_get(&reruns->by_recording, recording, (uint32_t)origin->rank);

	if (span || !mt_vec_reserve(&reruns->spans, reruns->spans.count + 1))
		return span;
	span = malloc(sizeof(*span));
	if (!span || !mt_map_put(&reruns->by_recording, recording, (uint32_t)origin->rank, span)) {
		free(span);
		return NULL;
	}
	*span = (struct mt_rank_span){ .first_ns = record->host_ns,
				       .file = file,
				       .first_process = origin->process,
				       .rank = origin->rank };
	reruns->spans.items[reruns->spans.count++] = span;
	return span;
}

void mt_reruns_settle(const struct mt_reruns_file *file)
{
	if (file->span && file->span->last_ns <= file->last_ns) {
		file->span->last_ns = file->last_ns;
		file->span->last_process = file->origin->process;
	}
}

bool mt_reruns_take_origin(struct mt_reruns *reruns, struct mt_reruns_file *file,
			   const struct mt_record *record, uint64_t at_ns)
{
	const struct mt_origin *origin = record->origin;
	const bool is_rank = origin->rank != MT_NO_RANK && !mt_origin_is_imported(origin);

	mt_reruns_settle(file);
	file->origin = origin;
	file->last_ns = at_ns;
	if (!is_rank || !file->span || file->span->rank != origin->rank)
		file->span = is_rank ? span_of(reruns, file->name, record) : NULL;
	return file->span || !is_rank;
}

static void tell_rerun(const struct mt_inputs *inputs, const struct mt_rank_span *earlier,
		       const struct mt_rank_span *later)
{
	char text[PATH_MAX + 160];

	snprintf(text, sizeof(text),
		 "rank %d ended here %s before it began in %s; both are counted, "
		 "so leave this file out if it is of an earlier run",
		 later->rank, mt_show_ns((double)(later->first_ns - earlier->last_ns)).text,
		 later->file);
	inputs->options.note(inputs->options.arg, earlier->file, text);
}

void mt_reruns_tell(struct mt_reruns *reruns, const struct mt_inputs *inputs)
{
	size_t found = 0;
	char files[64];

	for (size_t i = 0; inputs->options.note && i < reruns->spans.count; i++) {
		struct mt_rank_span *span = reruns->spans.items[i];
		const struct mt_rank_span *latest =
			mt_map_get(&reruns->latest_by_rank, (uint32_t)span->rank, 0);

		/* One process in two files is a trace that was cut in two. */
		if (latest && latest->last_ns < span->first_ns &&
		    latest->last_process != span->first_process && found++ < RERUNS_SHOWN)
			tell_rerun(inputs, latest, span);
		if ((!latest || latest->last_ns < span->last_ns) &&
		    !mt_map_put(&reruns->latest_by_rank, (uint32_t)span->rank, 0, span))
			break;
	}
	reruns->spans.count = 0;
	if (found <= RERUNS_SHOWN)
		return;
	snprintf(files, sizeof(files), "%zu more file%s", found - RERUNS_SHOWN,
		 mt_plural(found - RERUNS_SHOWN));
	inputs->options.note(inputs->options.arg, files,
			     "a rank ended there before it began in another file");
}

void mt_reruns_free(struct mt_reruns *reruns)
{
	mt_map_free(&reruns->by_recording, free);
	mt_map_free(&reruns->latest_by_rank, NULL);
	free(reruns->spans.items);
}
