#include "analyze/summary/loader.h"

#include "analyze/blame/batches.h"
#include "analyze/report/stored.h"
#include "analyze/stats/stored.h"

struct loader {
	const struct mt_catalog *catalog;
	const struct mt_loaded_pass *into;
	struct mt_join *join;
	struct mt_origins *origins;
	uint64_t start_ns;
	struct mt_join_notes notes;
	struct mt_map batches; /* whose notes have been taken */
	struct mt_stats_loader stats;
	struct mt_blame_loader blame;
};

bool mt_summaries_honour(const struct mt_filter *filter)
{
	return !filter || !(filter->qpns.count || filter->by_opcode || filter->errors ||
			    filter->has_from || filter->has_to);
}

/* Times since boot, and those of a log that has none of the host's, stay as they are. */
static bool has_dates(const struct mt_heading *heading)
{
	return heading->extent.last_ns && !(heading->origins.items[0].flags & MT_UPTIME);
}

static uint64_t find_start(const struct mt_catalog *catalog)
{
	uint64_t start_ns = 0, other_ns = 0;

	for (size_t i = 0; i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];

		if (!part->chosen)
			continue;
		if (has_dates(&part->heading) && (!start_ns || part->heading.start_ns < start_ns))
			start_ns = part->heading.start_ns;
		other_ns = other_ns ? other_ns : part->heading.start_ns;
	}
	return start_ns ? start_ns : other_ns;
}

static bool add_notes(struct loader *loader, const struct mt_heading *heading)
{
	if (!mt_map_get(&loader->batches, heading->batch, 0))
		mt_join_notes_merge(&loader->notes, &heading->notes);
	loader->notes.entries += heading->extent.entries;
	loader->notes.objects += heading->extent.objects;
	loader->notes.losses += heading->extent.losses;
	loader->notes.lost_entries += heading->extent.lost_entries;
	return mt_map_put(&loader->batches, heading->batch, 0, loader);
}

static int take_origins(struct loader *loader, const struct mt_listed_part *listed,
			struct mt_part *part, struct mt_codec *codec, struct mt_error *err)
{
	const struct mt_heading *heading = &listed->heading;
	const size_t known = loader->origins->all.count;
	int ret = mt_vec_reserve(&part->origins, heading->origins.count) ? 0 : mt_fail_memory(err);

	for (size_t i = 0; !ret && i < heading->origins.count; i++) {
		struct mt_origin like = heading->origins.items[i];

		/* The logs of two summaries may have been given the same instance. */
		if (mt_origin_is_known_by_entries(heading->origins.items))
			like.instance = listed->identity;
		ret = mt_origins_intern(loader->origins, &like,
					&part->origins.items[part->origins.count++], err);
	}
	mt_codec_check(codec, loader->origins->all.count == known + heading->origins.count);
	return ret;
}

static void load_figures(struct loader *loader, const struct mt_part *part, uint64_t batch,
			 struct mt_codec *codec)
{
	if (loader->into->stats)
		mt_stats_load(&loader->stats, part, codec);
	else
		mt_code_skip(codec);
	if (loader->into->blame && !codec->status)
		mt_blame_load(&loader->blame, part, batch, codec);
	else
		mt_code_skip(codec);
	if (loader->into->report && !codec->status)
		mt_report_load(loader->into->report, part, codec);
}

static int load_part(void *arg, const struct mt_listed_part *listed, const struct mt_bytes *body,
		     struct mt_error *err)
{
	struct loader *loader = arg;
	const struct mt_heading *heading = &listed->heading;
	const uint64_t later_ns = has_dates(heading) ? heading->start_ns - loader->start_ns : 0;
	struct mt_codec codec = mt_codec_loading(body->items, body->count,
						 (int64_t)MT_MIN(later_ns, MT_TIME_LIMIT_NS));
	struct mt_part part = { 0 };
	int ret = take_origins(loader, listed, &part, &codec, err);

	if (!ret && !codec.status)
		ret = mt_join_load(loader->join, &part, &codec, err);
	if (!ret && !codec.status)
		load_figures(loader, &part, heading->batch, &codec);
	mt_part_free(&part);
	if (ret)
		return ret;
	if (codec.status == -EBADMSG)
		return mt_summary_damaged(loader->catalog->files.items[listed->file].name,
					  "it has a figure that cannot be", err);
	return codec.status || !add_notes(loader, heading) ? mt_fail_memory(err) : 0;
}

int mt_summaries_load(const struct mt_catalog *catalog, const struct mt_loaded_pass *into,
		      struct mt_origins *origins, struct mt_error *err)
{
	struct loader loader = { .catalog = catalog,
				 .into = into,
				 .join = (struct mt_join *)mt_pass_join(into->pass),
				 .origins = origins,
				 .start_ns = find_start(catalog),
				 .stats.analysis = into->stats,
				 .blame.analysis = into->blame };
	int ret = mt_catalog_visit(catalog, load_part, &loader, err);

	if (!ret)
		ret = mt_join_end_loading(loader.join, loader.start_ns, &loader.notes, err);
	if (!ret && into->blame && !mt_blame_join_batches(&loader.blame))
		ret = mt_fail_memory(err);
	mt_blame_loader_free(&loader.blame);
	if (into->stats)
		mt_stats_end_loading(&loader.stats);
	mt_map_free(&loader.batches, NULL);
	return ret ? ret : mt_pass_finish(into->pass, err);
}
