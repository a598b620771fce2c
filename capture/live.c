#include "capture/live.h"

#include <sys/stat.h>

#include "base/arch.h"
#include "base/heap.h"
#include "capture/spill.h"

/* A flight recorder opens its next segment within the first. A file system may have no locks. */
#define ENDED_NS MT_NS_PER_S
#define ABANDONED_NS (5 * MT_NS_PER_S)
/* Searching folders may take one part in so many of the time. */
#define SEARCH_SHARE 10

/* One trace. It is closed after its end block, and stays known so that it is not read again. */
struct lane {
	struct mt_live *live;
	char *path;
	struct mt_stream *stream;
	struct mt_source *source; /* NULL until the file has its first bytes */
	const struct mt_record *record; /* NULL unless it is in the heap */
	uint64_t recording; /* the same for all parts of one flight recorder */
	uint64_t host_ns; /* of its last record that had one */
	uint64_t ahead_ns; /* how far its host's clock has been seen to be ahead of ours */
	uint64_t inode, order;
	uint64_t search; /* the last that found it */
	bool named; /* it is an operand */
	struct mt_spill spill; /* empty while there are few lanes */
};

/* Where a process's records have come from. */
struct process {
	uint64_t recording, newest_ns;
};

struct mt_live {
	const char *const *paths;
	size_t path_count;
	struct mt_input_options options;
	struct mt_origins origins;
	MT_VEC(struct lane *) lanes;
	struct mt_map by_path;
	struct mt_map flights; /* by recording: the number of the search that first found it */
	MT_VEC(struct process) processes;
	struct mt_spill_store store;
	struct mt_heap ready;
	struct lane *current; /* whose record the caller has */
	uint64_t searches, search_due_ns, lanes_made, refreshes;
	uint64_t now_ns, last_news_ns;
};

int mt_live_new(const char *const *paths, size_t count, const struct mt_input_options *options,
		struct mt_live **result, struct mt_error *err)
{
	struct mt_live *live;

	for (size_t i = 0; i < count; i++) {
		struct stat info;

		if (!strcmp(paths[i], "-") ||
		    (!stat(paths[i], &info) && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)))
			return mt_fail(err, EINVAL, "%s is not a trace file or a folder", paths[i]);
	}
	live = calloc(1, sizeof(*live));
	if (!live)
		return mt_fail_memory(err);
	*live = (struct mt_live){ .paths = paths, .path_count = count, .options = *options };
	*result = live;
	return 0;
}

static void close_lane(struct lane *lane)
{
	if (lane->source)
		lane->source->close(lane->source);
	mt_stream_close(lane->stream);
	mt_spill_free(&lane->spill, &lane->live->store);
	lane->source = NULL;
	lane->stream = NULL;
}

static void free_lane(struct lane *lane)
{
	close_lane(lane);
	free(lane->path);
	free(lane);
}

static void lane_note(void *arg, const char *text)
{
	const struct lane *lane = arg;

	if (lane->live->options.note)
		lane->live->options.note(lane->live->options.arg, lane->path, text);
}

/* A folder may hold any other files. Returns 0 with no source for those, and for an empty file. */
static int open_source(struct lane *lane, struct mt_error *err)
{
	const struct mt_source_context context = { .origins = &lane->live->origins,
						   .note = lane_note,
						   .note_arg = lane,
						   .spare_buffers =
							   &lane->live->store.spare_buffers };
	const uint8_t *head;
	const ssize_t size = mt_stream_peek(lane->stream, MT_TRACE_SNIFF_BYTES, &head, err);

	if (size < 0)
		return size == -EAGAIN ? 0 : (int)size;
	if (mt_trace_sniff(head, (size_t)size))
		return mt_trace_open(lane->stream, &context, &lane->source, err);
	close_lane(lane);
	if (lane->named)
		return mt_fail(err, EBADMSG, "%s is not a trace; 'mlx5trace record' writes them",
			       lane->path);
	return 0;
}

/* As a source's next(), into lane->record. */
static int read_record(struct lane *lane, struct mt_error *err)
{
	struct mt_live *live = lane->live;

	if (lane->spill.records_left)
		return mt_spill_next(&lane->spill, &live->store, &lane->record, err);

	int ret = lane->source->next(lane->source, &lane->record, err);

	if (ret != 1 || live->lanes.count <= MT_UNSPILLED_FILES_MAX)
		return ret;
	ret = mt_spill_block(
		&lane->spill, &live->store,
		&(struct mt_spill_request){ lane->source, lane->source, live->lanes.count, false },
		&lane->record, err);
	return ret ? ret : 1;
}

/* Puts the lane in the heap if its file has another record. */
static int advance(struct lane *lane, struct mt_error *err)
{
	struct mt_live *live = lane->live;
	int ret = mt_likely(lane->source) ? 0 : open_source(lane, err);

	if (ret || !lane->source)
		return ret;
	ret = read_record(lane, err);
	if (mt_unlikely(ret != 1)) {
		lane->record = NULL;
		if (ret != -EAGAIN || mt_trace_has_ended(lane->source))
			close_lane(lane);
		return ret == -EAGAIN ? 0 : ret;
	}
	if (lane->record->flags & MT_HAS_HOST_TIME)
		lane->host_ns = lane->record->host_ns;
	if (mt_unlikely(lane->host_ns > live->now_ns + lane->ahead_ns))
		lane->ahead_ns = lane->host_ns - MT_MIN(lane->host_ns, mt_clock_ns(CLOCK_REALTIME));
	if (!mt_heap_push(&live->ready, lane->host_ns - MT_MIN(lane->host_ns, lane->ahead_ns),
			  lane->order, lane))
		return mt_fail_memory(err);
	return 0;
}

static uint64_t hash_of(const char *text, size_t length)
{
	return mt_hash(text, length, 0);
}

/*
 * A flight recorder's files that start with "0-" tell of the segments that it has deleted. They
 * are needed only by a reader that never saw those.
 */
static bool place_lane(struct mt_live *live, struct lane *lane, bool *wanted)
{
	const char *slash = strrchr(lane->path, '/'), *name = slash ? slash + 1 : lane->path;
	const bool is_past = !strcmp(name, "0-objects.mlx5t") || !strcmp(name, "0-rotated.mlx5t");
	uint64_t *first;

	*wanted = true;
	if (!is_past && strncmp(name, "entries-", strlen("entries-")) != 0) {
		lane->recording = hash_of(lane->path, strlen(lane->path));
		return true;
	}
	lane->recording = hash_of(lane->path, (size_t)(name - lane->path));
	first = mt_map_get(&live->flights, lane->recording, 0);
	if (first) {
		*wanted = !is_past || *first == live->searches;
		return true;
	}
	first = mt_memdup(&live->searches, sizeof(live->searches));
	if (first && mt_map_put(&live->flights, lane->recording, 0, first))
		return true;
	free(first);
	return false;
}

static int open_lane(struct mt_live *live, struct lane *lane, struct mt_error *err)
{
	bool wanted;
	int ret;

	if (!place_lane(live, lane, &wanted))
		return mt_fail_memory(err);
	if (!wanted)
		return 0;
	ret = mt_stream_open(lane->path, NULL, &lane->stream, err);
	if (!ret)
		mt_stream_tail(lane->stream);
	return ret == -ENOENT ? 0 : ret;
}

static int consider(struct mt_live *live, const char *path, bool named, struct mt_error *err)
{
	const uint64_t key = hash_of(path, strlen(path));
	struct lane *lane;
	struct stat info;

	if (stat(path, &info))
		return 0;
	lane = mt_map_get(&live->by_path, key, info.st_ino);
	if (lane) {
		lane->search = live->searches;
		return 0;
	}
	lane = mt_vec_reserve(&live->lanes, live->lanes.count + 1) ? malloc(sizeof(*lane)) : NULL;
	if (!lane)
		return mt_fail_memory(err);
	*lane = (struct lane){ .live = live,
			       .path = strdup(path),
			       .inode = info.st_ino,
			       .order = live->lanes_made++,
			       .search = live->searches,
			       .named = named };
	if (!lane->path || !mt_map_put(&live->by_path, key, lane->inode, lane)) {
		free_lane(lane);
		return mt_fail_memory(err);
	}
	live->lanes.items[live->lanes.count++] = lane;
	return open_lane(live, lane, err);
}

static int search_path(struct mt_live *live, const char *path, struct mt_error *err)
{
	static const struct mt_input_options listing = { .names_only = true };
	struct mt_inputs *inputs;
	int ret = mt_inputs_new(&path, 1, &listing, &inputs, err);

	if (ret)
		return ret == -ENOENT || ret == -ENODATA ? 0 : ret;
	for (size_t i = 0; !ret && i < mt_inputs_count(inputs); i++)
		ret = consider(live, mt_inputs_path(inputs, i),
			       !strcmp(mt_inputs_path(inputs, i), path), err);
	mt_inputs_free(inputs);
	return ret;
}

static int search(struct mt_live *live, struct mt_error *err)
{
	const uint64_t start_ns = mt_clock_ns(CLOCK_MONOTONIC);
	int ret = 0;

	if (start_ns < live->search_due_ns)
		return 0;
	live->searches++;
	for (size_t i = 0; !ret && i < live->path_count; i++)
		ret = search_path(live, live->paths[i], err);
	live->search_due_ns =
		start_ns + MT_MIN(SEARCH_SHARE * (mt_clock_ns(CLOCK_MONOTONIC) - start_ns),
				  (uint64_t)MT_LIVE_DELAY_NS / 2);
	return ret;
}

int mt_live_refresh(struct mt_live *live, uint64_t now_ns, struct mt_error *err)
{
	size_t kept = 0;
	int ret = search(live, err);

	live->now_ns = now_ns;
	live->refreshes++;
	for (size_t i = 0; i < live->lanes.count; i++) {
		struct lane *lane = live->lanes.items[i];

		if (!ret && lane->stream && !lane->record)
			ret = advance(lane, err);
		/* It was deleted or replaced, and has been read to its end. */
		if (!ret && !lane->record && lane->search != live->searches) {
			mt_map_remove(&live->by_path, hash_of(lane->path, strlen(lane->path)),
				      lane->inode);
			free_lane(lane);
		} else {
			live->lanes.items[kept++] = lane;
		}
	}
	live->lanes.count = kept;
	return ret;
}

/* A copy of a trace, or a merged one, may lie beside it. */
static bool is_repeat(struct process *process, const struct lane *lane)
{
	if (process->recording != lane->recording && process->newest_ns &&
	    lane->host_ns <= process->newest_ns)
		return true;
	process->recording = lane->recording;
	process->newest_ns = MT_MAX(process->newest_ns, lane->host_ns);
	return false;
}

int mt_live_next(struct mt_live *live, uint64_t until_ns, const struct mt_record **record,
		 struct mt_error *err)
{
	const struct mt_input_options *options = &live->options;
	struct lane *lane;

	do {
		const int ret = live->current ? advance(live->current, err) : 0;

		live->current = NULL;
		if (ret || !live->ready.count || live->ready.items[0].key > until_ns)
			return ret;
		/* What was there at the start is as old as it says. */
		live->last_news_ns =
			MT_MAX(live->last_news_ns,
			       live->refreshes > 1 ? live->now_ns : live->ready.items[0].key);
		lane = live->current = mt_heap_pop(&live->ready);
		*record = lane->record;
		if (!mt_vec_reserve(&live->processes, (size_t)(*record)->origin->process + 1))
			return mt_fail_memory(err);
	} while (is_repeat(&live->processes.items[(*record)->origin->process], lane));
	if (mt_unlikely((*record)->kind == MT_LOSS) && options->loss)
		options->loss(options->arg, lane->path, *record);
	return 1;
}

/* With no lock on it, it may still be written: from another host, or as a copy. */
static bool may_grow(const struct lane *lane)
{
	const struct mt_live *live = lane->live;
	uint64_t written_ns = live->last_news_ns;
	struct stat info;
	bool is_locked;

	if (!lane->stream || !mt_stream_stat(lane->stream, &info, &is_locked))
		return false;
	/* A file that is dated ahead of our clock would never grow old. */
	if ((uint64_t)info.st_mtime <= live->now_ns / MT_NS_PER_S + 1)
		written_ns = MT_MAX(written_ns, (uint64_t)info.st_mtime * MT_NS_PER_S);
	return is_locked || (lane->source && live->now_ns < written_ns + ABANDONED_NS);
}

bool mt_live_has_ended(const struct mt_live *live)
{
	if (!live->origins.all.count || live->ready.count || live->current)
		return false;
	for (size_t i = 0; i < live->lanes.count; i++)
		if (may_grow(live->lanes.items[i]))
			return false;
	return live->now_ns >= live->last_news_ns + ENDED_NS;
}

void mt_live_free(struct mt_live *live)
{
	if (!live)
		return;
	for (size_t i = 0; i < live->lanes.count; i++)
		free_lane(live->lanes.items[i]);
	mt_spill_store_free(&live->store);
	free(live->lanes.items);
	free(live->processes.items);
	free(live->ready.items);
	mt_map_free(&live->by_path, NULL);
	mt_map_free(&live->flights, free);
	mt_origins_free(&live->origins);
	free(live);
}
