#include "cli/summing.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "analyze/diff/run_grouping.h"

enum folder {
	FOLDER_AUTO,
	FOLDER_RUNS,
	FOLDER_JOB
};

static enum folder folder;
struct mt_compare_options cli_comparing = { .threshold_percent = MT_DEFAULT_THRESHOLD_PERCENT };

static int parse_percent(const struct cli_option *option, const char *text, struct mt_error *err)
{
	const size_t length = strlen(text);
	char number[32];

	if (!length || length > sizeof(number) || text[length - 1] != '%')
		return cli_double(option, text, err);
	mt_copy_text(number, length, text);
	return cli_double(option, number, err);
}

const struct cli_option cli_comparing_options[] = {
	{ .name = "threshold",
	  .value = "PERCENT",
	  .parse = parse_percent,
	  .target = &cli_comparing.threshold_percent,
	  .help = "how much more time is a regression [5]" },
	{ .name = "folder",
	  .parse = cli_choice,
	  .target = &folder,
	  .choices = (const char *const[]){ "auto", "runs", "job", NULL },
	  .help = "whether a folder holds repeated runs or the parts of one job [auto]" },
	{ 0 },
};

struct sharing {
	struct mt_join_hooks own, guest;
};

static int share_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	const struct sharing *both = arg;
	const int ret = both->own.entry(both->own.arg, entry, err);

	return ret || !both->guest.entry ? ret : both->guest.entry(both->guest.arg, entry, err);
}

static int share_posted(void *arg, struct mt_request *request, struct mt_error *err)
{
	const struct sharing *both = arg;
	const int ret = both->own.posted(both->own.arg, request, err);

	return ret || !both->guest.posted ? ret : both->guest.posted(both->guest.arg, request, err);
}

static int share_retired(void *arg, struct mt_request *request, struct mt_error *err)
{
	const struct sharing *both = arg;
	const int ret = both->own.retired(both->own.arg, request, err);

	return ret || !both->guest.retired ? ret :
					     both->guest.retired(both->guest.arg, request, err);
}

static int feed(struct mt_inputs *inputs, struct mt_summary *summary, const struct cli_guest *guest,
		struct mt_error *err)
{
	struct sharing both = { mt_summary_hooks(summary), guest->hooks };
	const struct mt_join_hooks hooks = {
		.entry = share_entry, .posted = share_posted, .retired = share_retired, .arg = &both
	};
	struct mt_join *join;
	int ret;

	cli_time_receives_by_completion();
	ret = mt_join_new(cli_join_options(), &hooks, &join, err);
	if (ret)
		return ret;
	if (guest->begin)
		ret = guest->begin(guest->hooks.arg, join, err);
	if (!ret)
		ret = cli_inputs_join(inputs, join, err);
	if (!ret)
		ret = mt_summary_finish(summary, join, err);
	if (!ret && guest->end)
		ret = guest->end(guest->hooks.arg, join, err);
	if (!ret)
		cli_join_warnings(mt_join_notes(join));
	mt_join_free(join);
	return ret;
}

int cli_summarize(struct mt_inputs *inputs, bool to_compare, const struct cli_guest *guest,
		  struct mt_summary **result, struct mt_error *err)
{
	static const struct cli_guest nobody;
	struct mt_summary *summary;
	int ret = mt_summary_new(cli_join_options(), &summary, err);

	if (ret)
		return ret;
	summary->to_compare = to_compare;
	ret = feed(inputs, summary, guest ? guest : &nobody, err);
	if (ret)
		mt_summary_free(summary);
	else
		*result = summary;
	return ret;
}

static int read_run(char *const *paths, size_t count, const struct cli_guest *guest,
		    struct cli_side *side, struct mt_error *err)
{
	const bool first = !side->summary;
	struct mt_summary *summary = NULL;
	struct mt_inputs *inputs;
	int ret = cli_inputs_new(paths, (int)count, false, &inputs, err);

	if (ret)
		return ret;
	ret = cli_summarize(inputs, true, first ? guest : NULL, &summary, err);
	if (!ret)
		ret = mt_side_add(&side->side, summary, err);
	if (first) {
		side->summary = summary;
		side->inputs = inputs;
	} else {
		mt_summary_free(summary);
		mt_inputs_free(inputs);
	}
	return ret;
}

/* What is directly in a folder. */
struct listing {
	MT_VEC(char *) paths;
	MT_VEC(struct mt_run_file)
	parts; /* those that are usable; a part's id is its place in paths */
};

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int list_folder(const char *path, struct listing *listing, struct mt_error *err)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, is_visible, versionsort);
	bool ok;

	if (count < 0)
		return mt_fail_errno(err, "cannot read %s", path);
	ok = mt_vec_reserve(&listing->paths, (size_t)count) &&
	     mt_vec_reserve(&listing->parts, (size_t)count);
	for (int i = 0; i < count; i++) {
		ok = ok &&
		     asprintf(&listing->paths.items[i], "%s%s%s", path,
			      path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name) >= 0;
		listing->paths.count += ok;
		free(entries[i]);
	}
	free(entries);
	return ok ? 0 : mt_fail_memory(err);
}

static int scan_part(const char *path, struct mt_run_file *part, struct mt_error *err)
{
	static const struct mt_input_options quiet;
	struct mt_inputs *inputs;
	struct mt_source *source;
	int ret = mt_inputs_new(&path, 1, &quiet, &inputs, err);

	if (ret)
		return ret;
	ret = mt_inputs_open(inputs, &source, err);
	if (!ret) {
		ret = mt_run_file_scan(part, source, err);
		source->close(source);
	}
	mt_inputs_free(inputs);
	return ret;
}

static void scan_parts(struct listing *listing)
{
	for (size_t i = 0; i < listing->paths.count; i++) {
		struct mt_run_file part = { .id = i };
		struct mt_error why;

		if (scan_part(listing->paths.items[i], &part, &why))
			cli_warn("%s; it is no part of any run", why.text);
		else if (!part.entries && !part.last_ns)
			cli_warn("%s holds no entries; it is no part of any run",
				 listing->paths.items[i]);
		else
			listing->parts.items[listing->parts.count++] = part;
	}
}

static int read_runs(struct listing *listing, const struct cli_guest *guest, struct cli_side *side,
		     struct mt_error *err)
{
	struct mt_run_file *parts = listing->parts.items;
	const size_t count = listing->parts.count;
	char **paths = calloc(count, sizeof(*paths));
	size_t taken = 0;
	int ret = 0;

	if (!paths)
		return mt_fail_memory(err);
	if (folder == FOLDER_AUTO)
		mt_run_files_group(parts, count);
	for (size_t i = 0; i < count && !ret; i++) {
		paths[taken++] = listing->paths.items[parts[i].id];
		if (folder == FOLDER_RUNS || i + 1 == count || parts[i + 1].run != parts[i].run) {
			ret = read_run(paths, taken, guest, side, err);
			taken = 0;
		}
	}
	free(paths);
	return ret;
}

int cli_side_read(char *path, const struct cli_guest *guest, struct cli_side *side,
		  struct mt_error *err)
{
	struct listing listing = { 0 };
	struct stat status;
	int ret = 0;

	if (folder != FOLDER_JOB && !stat(path, &status) && S_ISDIR(status.st_mode))
		ret = list_folder(path, &listing, err);
	if (!ret && listing.paths.count > 1)
		scan_parts(&listing);
	if (!ret && listing.parts.count)
		ret = read_runs(&listing, guest, side, err);
	else if (!ret)
		ret = read_run(&path, 1, guest, side, err);
	for (size_t i = 0; i < listing.paths.count; i++)
		free(listing.paths.items[i]);
	free(listing.paths.items);
	free(listing.parts.items);
	return ret;
}

void cli_side_free(struct cli_side *side)
{
	mt_side_free(&side->side);
	mt_summary_free(side->summary);
	if (side->inputs)
		mt_inputs_free(side->inputs);
	*side = (struct cli_side){ 0 };
}

int cli_verdict_status(enum mt_verdict verdict)
{
	if (verdict == MT_VERDICT_INCONCLUSIVE)
		return CLI_INCONCLUSIVE;
	return verdict == MT_VERDICT_PASS ? CLI_DONE : CLI_FINDING;
}
