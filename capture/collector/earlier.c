#include "capture/collector/earlier.h"

#include <sys/stat.h>

#include "capture/collector/naming.h"
#include "capture/input.h"

static bool has_entries(const char *path)
{
	static const struct mt_input_options options;
	const struct mt_record *record;
	struct mt_inputs *inputs;
	struct mt_source *source;
	struct mt_error err;
	bool found = false;

	if (mt_inputs_new(&path, 1, &options, &inputs, &err))
		return false;
	if (!mt_inputs_open(inputs, &source, &err)) {
		while (!found && source->next(source, &record, &err) == 1)
			found = mt_kind_is_entry(record->kind);
		source->close(source);
	}
	mt_inputs_free(inputs);
	return found;
}

bool mt_earlier_is_kept(const char *path, const struct mt_record_options *options,
			struct mt_record_summary *summary)
{
	const struct mt_origin who = { .pid = summary->command_pid };
	char taken[PATH_MAX];
	struct mt_error text;
	struct stat info;

	if (!has_entries(path))
		return false;
	mt_copy_text(summary->path, sizeof(summary->path), path);
	do
		mt_copy_text(taken, sizeof(taken), summary->path);
	while (!mt_name_beside(taken, &who, MT_BESIDE_BY_PID, summary->path, &text) &&
	       strcmp(taken, summary->path) != 0 && !lstat(summary->path, &info));
	mt_error_set(&text,
		     "the earlier recording %s is kept: this one has no entries, and goes to %s",
		     path, summary->path);
	options->warn(text.text);
	return true;
}
