#include "cli/output.h"

#include <unistd.h>

#include "cli/cli.h"

struct cli_output_settings cli_output;

const struct cli_option cli_output_options[] = {
	{ .name = "output",
	  .letter = 'o',
	  .value = "OUT",
	  .parse = cli_string,
	  .target = &cli_output.path,
	  .help = "the file to write; - is standard output" },
	{ .name = "force",
	  .parse = cli_flag,
	  .target = &cli_output.force,
	  .help = "replace OUT if it exists" },
	{ NULL },
};

const struct cli_option cli_json_options[] = {
	{ .name = "json",
	  .parse = cli_flag,
	  .target = &cli_output.json,
	  .help = "print one JSON document instead of text" },
	{ NULL },
};

static struct mt_outfile text_file;
static struct mt_out text_out;

int cli_outfile_open(struct mt_outfile *file, mode_t mode, const struct mt_inputs *inputs,
		     struct mt_error *err)
{
	const char *path = cli_output.path ? cli_output.path : "-";

	if (inputs && mt_inputs_include(inputs, path))
		return mt_fail(err, EINVAL, "%s is an input; give -o another file",
			       strcmp(path, "-") ? path : "standard output");

	const int ret = mt_outfile_open(file, path, mode, cli_output.force, err);

	if (!ret && file->temporary[0])
		cli_remove_on_signal(file->temporary);
	return ret;
}

int cli_out_open(const struct mt_inputs *inputs, struct mt_out **out, struct mt_error *err)
{
	const int ret = cli_outfile_open(&text_file, CLI_TEXT_MODE, inputs, err);

	if (ret)
		return ret;
	mt_out_init(&text_out, text_file.fd, text_file.path);
	*out = &text_out;
	return 0;
}

int cli_out_publish(struct mt_error *err)
{
	const int ret = mt_outfile_publish(&text_file, err);

	if (!ret)
		text_file.created = false;
	return ret;
}

int cli_out_close(int ret, struct mt_error *err)
{
	if (!ret)
		ret = mt_out_flush(&text_out, err);
	if (!ret)
		return mt_outfile_commit(&text_file, err);
	/* A pipe has had most of the output already, so let it end on a whole line. */
	if (text_out.drained_bytes)
		mt_out_drain(&text_out);
	mt_outfile_discard(&text_file);
	return ret;
}

struct mt_out *cli_stdout(void)
{
	static struct mt_out out;

	if (!out.name)
		mt_out_init(&out, STDOUT_FILENO, "standard output");
	return &out;
}
