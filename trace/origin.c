#include "trace/origin.h"

#include <stdio.h>

#define CONTENT_BYTES offsetof(struct mt_origin, index)

/* Two independent hashes stand for the content: 128 bits do not collide by chance. */
static struct mt_map_slot key_of(const struct mt_origin *origin)
{
	return (struct mt_map_slot){ .a = mt_hash(origin, CONTENT_BYTES, 1),
				     .b = mt_hash(origin, CONTENT_BYTES, 2) };
}

static struct mt_map_slot process_key_of(const struct mt_origin *origin)
{
	struct mt_origin process = { .instance = origin->instance,
				     .pid = origin->pid,
				     .run = origin->run };

	memcpy(process.host, origin->host, sizeof(process.host));
	return key_of(&process);
}

static int add(struct mt_origins *origins, const struct mt_origin *like, struct mt_map_slot key,
	       const struct mt_origin **result, struct mt_error *err)
{
	const struct mt_map_slot process = process_key_of(like);
	const struct mt_origin *sibling = mt_map_get(&origins->by_process, process.a, process.b);
	struct mt_origin *origin;

	if (origins->all.count == MT_ORIGINS_MAX)
		return mt_fail(
			err, E2BIG,
			"more than %d combinations of host, process, device and run; that is the limit, so read fewer at a time",
			MT_ORIGINS_MAX);
	if (!mt_vec_reserve(&origins->all, origins->all.count + 1))
		return mt_fail_memory(err);
	origin = malloc(sizeof(*origin));
	if (!origin)
		return mt_fail_memory(err);
	*origin = *like;
	origin->index = (uint32_t)origins->all.count;
	origin->process = sibling ? sibling->process : (uint32_t)origins->by_process.count;
	origins->all.items[origins->all.count++] = origin;
	if (!mt_map_put(&origins->by_content, key.a, key.b, origin) ||
	    (!sibling && !mt_map_put(&origins->by_process, process.a, process.b, origin)))
		return mt_fail_memory(err);
	*result = origin;
	return 0;
}

int mt_origins_intern(struct mt_origins *origins, const struct mt_origin *like,
		      const struct mt_origin **origin, struct mt_error *err)
{
	struct mt_origin clean = *like;
	const struct mt_origin *known;
	struct mt_map_slot key;

	mt_copy_text(clean.host, sizeof(clean.host), like->host);
	mt_copy_text(clean.device, sizeof(clean.device), like->device);
	key = key_of(&clean);
	known = mt_map_get(&origins->by_content, key.a, key.b);
	if (!known)
		return add(origins, &clean, key, origin, err);
	*origin = known;
	return 0;
}

void mt_origins_free(struct mt_origins *origins)
{
	for (size_t i = 0; i < origins->all.count; i++)
		free(origins->all.items[i]);
	free(origins->all.items);
	mt_map_free(&origins->by_content, NULL);
	mt_map_free(&origins->by_process, NULL);
	*origins = (struct mt_origins){ 0 };
}

const char *mt_method_name(enum mt_method method)
{
	static const char *const names[MT_METHOD_COUNT] = { "log", "debug-log", "rings", "pcap" };

	return (uint32_t)method < MT_METHOD_COUNT ? names[method] : "unknown";
}

struct mt_origin_label mt_origin_label(const struct mt_origin *origin)
{
	char rank[20] = "", pid[20] = "", run[20] = "";
	struct mt_origin_label label;

	if (origin->rank != MT_NO_RANK)
		snprintf(rank, sizeof(rank), " rank %d", origin->rank);
	if (origin->pid)
		snprintf(pid, sizeof(pid), " pid %u", origin->pid);
	if (origin->run > 1)
		snprintf(run, sizeof(run), " run %u", origin->run);
	snprintf(label.text, sizeof(label.text), "%s%s%s%s%s%s", origin->host, rank, pid,
		 origin->device[0] ? " " : "", origin->device, run);
	if (label.text[0] == ' ')
		memmove(label.text, label.text + 1, strlen(label.text));
	return label;
}
