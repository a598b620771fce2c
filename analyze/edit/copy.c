#include "analyze/edit/copy.h"

#include "analyze/edit/cut.h"

static int put(const struct mt_copy *copy, const struct mt_record *record, struct mt_error *err)
{
	const int ret =
		record && copy->scrubber ? mt_scrub(copy->scrubber, record, &record, err) : 0;

	return ret || !record ? ret : copy->put(copy->arg, record, err);
}

/* cut may be NULL. */
static int copy_record(struct mt_copy *copy, struct mt_cut *cut, const struct mt_record *record,
		       struct mt_error *err)
{
	int ret;

	copy->entries_read += mt_kind_is_entry(record->kind);
	ret = cut ? mt_cut_take(cut, record, &record, err) : 0;
	return ret ? ret : put(copy, record, err);
}

static int copy_records(struct mt_copy *copy, struct mt_cut *cut,
			const struct mt_source_factory *input, struct mt_error *err)
{
	const struct mt_record *records;
	struct mt_source *source;
	int ret = input->open(input->arg, &source, err);

	if (ret)
		return ret;
	while (!ret) {
		const int count = source->next_batch ? source->next_batch(source, &records, err) :
						       source->next(source, &records, err);

		if (!count)
			break;
		ret = count == -EAGAIN ? copy->idle(copy->arg, err) : MT_MIN(count, 0);
		for (int i = 0; !ret && i < count; i++)
			ret = copy_record(copy, cut, &records[i], err);
	}
	source->close(source);
	return ret;
}

static int join_all(const struct mt_copy *copy, struct mt_pass *pass,
		    const struct mt_source_factory *input, struct mt_error *err)
{
	const int ret = mt_pass_read(pass, input, NULL, err);

	return ret ? ret : copy->joined(copy->arg, mt_join_notes(mt_pass_join(pass)), err);
}

static int copy_cut(struct mt_copy *copy, const struct mt_source_factory *input,
		    struct mt_error *err)
{
	struct mt_cut *cut;
	int ret = mt_cut_new(copy->options, &cut, err);

	if (ret)
		return ret;
	ret = join_all(copy, mt_cut_scan(cut), input, err);
	if (!ret)
		ret = copy_records(copy, cut, input, err);
	mt_cut_free(cut);
	return ret;
}

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	return put(arg, entry->record, err);
}

static int on_idle(void *arg, struct mt_error *err)
{
	const struct mt_copy *copy = arg;

	return copy->idle(copy->arg, err);
}

static int copy_selected(struct mt_copy *copy, const struct mt_source_factory *input,
			 struct mt_error *err)
{
	static const struct mt_analysis_ops ops = { .entry = on_entry, .idle = on_idle };
	struct mt_pass *pass;
	int ret = mt_pass_new(copy->options, &pass, err);

	if (ret)
		return ret;
	ret = mt_pass_add(pass, &ops, copy, NULL, err);
	if (!ret)
		ret = join_all(copy, pass, input, err);
	copy->entries_read = mt_join_notes(mt_pass_join(pass))->entries;
	mt_pass_free(pass);
	return ret;
}

int mt_copy_run(struct mt_copy *copy, const struct mt_source_factory *input, struct mt_error *err)
{
	if (mt_filter_is_empty(copy->options->filter))
		return copy_records(copy, NULL, input, err);
	return copy->followed ? copy_selected(copy, input, err) : copy_cut(copy, input, err);
}
