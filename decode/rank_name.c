#include "decode/rank_name.h"

#include <stdio.h>

struct mt_origin_label mt_rank_name(const struct mt_origin *origin)
{
	struct mt_origin_label name;

	if (origin->rank != MT_NO_RANK)
		snprintf(name.text, sizeof(name.text), "rank %d", origin->rank);
	else if (origin->pid)
		snprintf(name.text, sizeof(name.text), "process %u", origin->pid);
	else
		snprintf(name.text, sizeof(name.text), "the process");
	return name;
}

static struct mt_origin_label name_and_place(const struct mt_origin *origin)
{
	struct mt_origin_label name = mt_rank_name(origin);
	const size_t used = strlen(name.text);

	if (origin->host[0] || origin->device[0])
		snprintf(name.text + used, sizeof(name.text) - used, " (%s%s%s)", origin->host,
			 origin->host[0] && origin->device[0] ? " " : "", origin->device);
	return name;
}

struct mt_origin_label mt_rank_label(const struct mt_origin *origin)
{
	return origin->rank == MT_NO_RANK ? mt_origin_label(origin) : name_and_place(origin);
}

struct mt_origin_label mt_rank_title(const struct mt_origin *origin)
{
	struct mt_origin_label title = name_and_place(origin);

	title.text[0] = (char)(title.text[0] - 'a' + 'A');
	return title;
}
