/* The lifetimes of memory regions. */
#include "decode/join/internal.h"

static void forget(struct mt_regions *regions, struct mt_region *region)
{
	const uint32_t keys[] = { region->attr.lkey, region->attr.rkey };

	for (size_t i = 0; i < MT_COUNT(keys); i++)
		if (mt_map_get(&regions->by_key, region->origin->index, keys[i]) == region)
			mt_map_remove(&regions->by_key, region->origin->index, keys[i]);
	mt_map_remove(&regions->by_serial, region->serial, 0);
	free(region);
}

static void forget_oldest(struct mt_regions *regions)
{
	forget(regions, regions->freed.items[regions->forgotten++]);
	if (regions->forgotten < regions->freed.count / 2)
		return;
	regions->freed.count -= regions->forgotten;
	memmove(regions->freed.items, regions->freed.items + regions->forgotten,
		regions->freed.count * sizeof(struct mt_region *));
	regions->forgotten = 0;
}

static int mark_freed(struct mt_join *join, struct mt_region *region, const struct mt_site *site,
		      const struct mt_entry *entry, struct mt_error *err)
{
	struct mt_regions *regions = &join->regions;

	if (!mt_vec_reserve(&regions->freed, regions->freed.count + 1))
		return mt_fail_memory(err);
	region->freed = true;
	region->freed_site = *site;
	region->freed_ns = entry->host_ns;
	region->freed_tid = entry->record->tid;
	regions->freed.items[regions->freed.count++] = region;
	regions->live_count--;
	if (regions->freed.count - regions->forgotten > join->limits.freed_regions)
		forget_oldest(regions);
	return 0;
}

static int add(struct mt_join *join, const struct mt_mr_data *attr, uint64_t earlier_serial,
	       struct mt_entry *entry, struct mt_error *err)
{
	struct mt_regions *regions = &join->regions;
	const struct mt_origin *origin = entry->record->origin;
	struct mt_region *region;

	if (regions->live_count >= join->limits.regions)
		return mt_fail(
			err, E2BIG,
			"the input has more than %zu memory regions at once; --max-regions raises that limit, at up to 1 KiB of memory each",
			join->limits.regions);
	region = malloc(sizeof(*region));
	if (!region)
		return mt_fail_memory(err);
	*region = (struct mt_region){
		.origin = origin,
		.attr = *attr,
		.registered_ns = entry->host_ns,
		.freed_ns = MT_NO_TIME,
		.registered_tid = entry->record->tid,
		.serial = ++join->objects_made,
		.earlier_serial = earlier_serial,
	};
	regions->live_count++;
	if (!mt_map_put(&regions->by_serial, region->serial, 0, region)) {
		free(region);
		return mt_fail_memory(err);
	}
	entry->region = region;
	if (!mt_map_put(&regions->by_key, origin->index, attr->lkey, region) ||
	    (attr->rkey && !mt_map_put(&regions->by_key, origin->index, attr->rkey, region)))
		return mt_fail_memory(err);
	return 0;
}

/* A registration that is changed counts as freed and made again. */
int mt_regions_apply(struct mt_join *join, struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_region *old =
		mt_map_get(&join->regions.by_key, record->origin->index, record->number);
	const bool is_live = old && !old->freed && old->attr.lkey == record->number;
	const uint64_t old_serial = old ? old->serial : 0;
	struct mt_mr_data attr;
	int ret = 0;

	mt_record_get(record, &attr, sizeof(attr));
	entry->event = is_live && attr.site.event == MT_CREATE ? MT_MODIFY :
								 (enum mt_event)attr.site.event;
	if (is_live && attr.site.event == MT_CREATE && !memcmp(&attr, &old->attr, sizeof(attr)))
		return 0;
	if (is_live) {
		ret = mark_freed(join, old, &attr.site, entry, err);
		entry->freed_region = old;
	}
	return ret || attr.site.event == MT_DESTROY ? ret :
						      add(join, &attr, old_serial, entry, err);
}

void mt_regions_free(struct mt_regions *regions)
{
	mt_map_free(&regions->by_key, NULL);
	mt_map_free(&regions->by_serial, free);
	free(regions->freed.items);
}

const struct mt_region *mt_join_region(const struct mt_join *join, const struct mt_origin *origin,
				       uint32_t key)
{
	return mt_map_get(&join->regions.by_key, origin->index, key);
}

const struct mt_region *mt_join_region_at(const struct mt_join *join,
					  const struct mt_origin *origin, uint32_t key,
					  const struct mt_origin *user, int64_t at_ns)
{
	const struct mt_region *region = mt_join_region(join, origin, key);

	while (region && mt_region_made_after(region, user, at_ns))
		region = mt_map_get(&join->regions.by_serial, region->earlier_serial, 0);
	return region && (region->attr.lkey == key || region->attr.rkey == key) ? region : NULL;
}
