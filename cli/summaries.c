#include "cli/summaries.h"

#include "base/units.h"
#include "cli/cli.h"

int cli_list_summaries(const struct mt_inputs *inputs, struct mt_catalog *catalog,
		       struct mt_error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < mt_inputs_summary_count(inputs); i++) {
		struct mt_catalog_file file = { 0 };

		file.name = mt_inputs_summary(inputs, i, &file.fd);
		ret = mt_catalog_add(catalog, file, err);
	}
	return ret ? ret : mt_catalog_choose(catalog, err);
}

struct traced {
	struct mt_map identities;
	const struct mt_filter *filter;
};

static bool is_untraced(const struct mt_listed_part *part, const void *arg)
{
	const struct traced *traced = arg;

	return mt_part_is_selected(part, traced->filter) &&
	       !mt_map_get(&traced->identities, part->identity, 0);
}

size_t cli_name_untraced(const struct mt_inputs *inputs, const struct mt_catalog *catalog,
			 const struct mt_filter *filter, struct mt_text *names)
{
	const struct mt_origins *origins = mt_inputs_origins(inputs);
	struct traced traced = { .filter = filter };
	size_t count;

	/* Without memory, more are named than need be. */
	for (size_t i = 0; i < origins->all.count; i++)
		if (!mt_map_put(
			    &traced.identities,
			    mt_process_identity(origins->all.items[i], &(struct mt_coverage){ 0 }),
			    0, origins->all.items[i]))
			break;
	count = mt_catalog_name(catalog, is_untraced, &traced, names);
	mt_map_free(&traced.identities, NULL);
	return count;
}

static bool has_failures(const struct mt_listed_part *part, const void *filter)
{
	return part->heading.extent.failures && mt_part_is_selected(part, filter);
}

int cli_refuse_summaries(const struct mt_inputs *inputs, const struct mt_filter *filter,
			 struct mt_error *err)
{
	struct mt_text names = { "" }, failed = { ". Errors were seen by " };
	struct mt_catalog catalog = { 0 };
	int ret, fd;

	if (mt_inputs_count(inputs))
		return 0;
	ret = cli_list_summaries(inputs, &catalog, err);
	if (!ret && !cli_name_untraced(inputs, &catalog, filter, &names))
		cli_name_untraced(inputs, &catalog, NULL, &names);
	if (!ret)
		ret = mt_fail(
			err, EMEDIUMTYPE,
			"%s %s, which only stats, diff, report and blame read. This needs the entries: fetch the traces of %s%s",
			catalog.files.count == 1 ? mt_inputs_summary(inputs, 0, &fd) : "the inputs",
			catalog.files.count == 1 ? "is a summary" : "are summaries", names.text,
			mt_catalog_name(&catalog, has_failures, filter, &failed) ? failed.text :
										   "");
	mt_catalog_free(&catalog);
	return ret;
}

int cli_tell_of_summaries(const struct mt_inputs *inputs, const struct mt_filter *filter,
			  struct mt_error *err)
{
	const size_t count = mt_inputs_summary_count(inputs);
	struct mt_catalog catalog = { 0 };
	struct mt_text names = { "" };
	int ret;

	if (!count)
		return 0;
	ret = cli_list_summaries(inputs, &catalog, err);
	if (!ret)
		ret = cli_name_untraced(inputs, &catalog, filter, &names) > 0;
	if (ret > 0)
		cli_warn(
			"this needs the entries, and so leaves out what only summaries hold: fetch the traces of %s",
			names.text);
	else if (!ret)
		cli_note("passed over %s summar%s: the traces are here", mt_show_count(count).text,
			 count == 1 ? "y" : "ies");
	mt_catalog_free(&catalog);
	return ret;
}
