#include <stdio.h>

#include "analyze/edit/secret.h"
#include "cli/commands.h"
#include "cli/copying.h"
#include "cli/reading.h"
#include "cli/trace_out.h"

static bool scrub;
static char *key_path;

static const struct cli_option options[] = {
	{ .name = "scrub",
	  .parse = cli_flag,
	  .target = &scrub,
	  .help = "make the trace safe to send out" },
	{ .name = "scrub-key",
	  .value = "PATH",
	  .parse = cli_string,
	  .target = &key_path,
	  .help = "the secret behind --scrub, made if missing [~/.local/state/mlx5trace/scrub-key]" },
	{ 0 },
};

static int load_default_secret(uint8_t secret[MT_SECRET_BYTES], struct mt_error *err)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	char path[PATH_MAX];

	if (state && *state == '/')
		snprintf(path, sizeof(path), "%s/mlx5trace/scrub-key", state);
	else if (home && *home == '/')
		snprintf(path, sizeof(path), "%s/.local/state/mlx5trace/scrub-key", home);
	else
		return mt_fail(err, ENOENT, "there is no home folder for the scrub key");
	return mt_secret_load(path, secret, err);
}

static int start_scrubber(struct mt_scrubber *scrubber, struct mt_error *err)
{
	uint8_t secret[MT_SECRET_BYTES];
	int ret =
		key_path ? mt_secret_load(key_path, secret, err) : load_default_secret(secret, err);

	if (ret && !key_path) {
		cli_warn(
			"%s; traces that are scrubbed apart will not fit together without --scrub-key",
			err->text);
		ret = mt_secret_draw(secret, err);
	}
	if (!ret)
		mt_scrubber_init(scrubber, secret);
	return ret;
}

static int run(int count, char **operands)
{
	static struct mt_scrubber scrubber;
	struct mt_error err;
	int status;

	if (scrub && cli_given("keep-payload"))
		return cli_fail("--scrub never keeps payload; leave out --keep-payload");
	if (key_path && !scrub)
		return cli_fail("--scrub-key does nothing without --scrub");
	if (scrub && start_scrubber(&scrubber, &err))
		return cli_report(&err);
	status = cli_copy(&(struct cli_copy){ .scrubber = scrub ? &scrubber : NULL }, count,
			  operands);
	if (!status && scrubber.unreliable)
		cli_warn(
			"threads mixed their rows in the log, so a field may hold a few bytes of payload; "
			"'mlx5trace record' gives a trace that scrubs clean");
	mt_scrubber_free(&scrubber);
	return status;
}

const struct cli_command cli_edit_command = {
	.name = "edit",
	.operands = "INPUT... -o OUT",
	.summary = "merge, cut, repair or scrub traces",
	.description =
		"Writes one trace from all the inputs, in order of host time. The filters cut it: a "
		"request's WQE and CQE stay together, with the QPs and MRs that they need. A damaged "
		"trace becomes a sound one that says what was lost.\n\n"
		"--scrub keeps the known fields and zeroes the rest. It remaps addresses, keys, wr_ids "
		"and immediates, keeping offsets and alignment, and drops names, GIDs, command lines and "
		"stacks. The result audits and replays the same. Sizes and timing stay, and can still "
		"tell what the program does.",
	.examples = "mlx5trace edit run/ -o job.mlx5t\n"
		    "mlx5trace edit job.mlx5t --from 10s --to 12s --scrub -o for-vendor.mlx5t",
	.options = { options, cli_output_options, cli_payload_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
