/* mlx5trace explain: what went wrong first, what it means, and where to look. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "analyze/blame/blame.h"
#include "base/units.h"
#include "capture/log/reader.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "output/explain/print.h"

/* The error that the options describe. */
static struct mt_error_line_data given;

static int parse_status(const struct cli_option *option, const char *text, struct mt_error *err)
{
	const char *name = strncasecmp(text, "IBV_WC_", 7) ? text : text + 7;
	uint64_t status;

	(void)option;
	if (!mt_parse_u64(text, &status))
		for (status = 0; status < MT_STATUS_NONE; status++)
			if (!strcasecmp(name, mt_status_name((uint32_t)status)) ||
			    !strcasecmp(text, mt_status_text((uint32_t)status)))
				break;
	if (status > IBV_WC_TM_RNDV_INCOMPLETE)
		return mt_fail(
			err, EINVAL,
			"expected an ibv_wc_status from 0 to %d, or its name, as 12 or RETRY_EXC_ERR",
			IBV_WC_TM_RNDV_INCOMPLETE);
	given.status = (uint8_t)status;
	given.flags |= MT_LINE_HAS_STATUS;
	return 0;
}

static int parse_syndrome(const struct cli_option *option, const char *text, struct mt_error *err)
{
	uint8_t *target = option->target;
	char prefixed[24];
	uint64_t value;

	/* "f9" can only be hex. */
	snprintf(prefixed, sizeof(prefixed), "0x%s", text);
	if ((!mt_parse_u64(text, &value) &&
	     (strlen(text) != 2 || !mt_parse_u64(prefixed, &value))) ||
	    value > UINT8_MAX)
		return mt_fail(err, EINVAL, "expected one byte, as 0x51 or in decimal as 81");
	if (target == &given.vendor_syndrome && strlen(text) == 2 &&
	    !text[strspn(text, "0123456789")])
		cli_note("--vendor %s is read as decimal, as NCCL and Open MPI print it: 0x%x. "
			 "If the log is iSER's or krping's, which print hex, give 0x%s",
			 text, (unsigned int)value, text);
	*target = (uint8_t)value;
	given.flags |= target == &given.syndrome	? MT_LINE_HAS_SYNDROME :
		       target == &given.vendor_syndrome ? MT_LINE_HAS_VENDOR :
							  MT_LINE_HAS_HW;
	return 0;
}

static const struct cli_option options[] = {
	{ .name = "status",
	  .value = "N",
	  .parse = parse_status,
	  .help = "explain this ibv_wc_status, a number or a name, in place of an input" },
	{ .name = "vendor",
	  .value = "N",
	  .parse = parse_syndrome,
	  .target = &given.vendor_syndrome,
	  .help = "the vendor error that came with it: decimal, or hex after 0x" },
	{ .name = "syndrome",
	  .value = "N",
	  .parse = parse_syndrome,
	  .target = &given.syndrome,
	  .help = "the CQE's syndrome, in place of --status" },
	{ .name = "hw-syndrome",
	  .value = "N",
	  .parse = parse_syndrome,
	  .target = &given.hw_syndrome,
	  .help = "the hardware syndrome, if it is known" },
	{ NULL },
};

static int explain_given(struct mt_pass **pass, struct mt_analysis **analysis, struct mt_error *err)
{
	static const struct mt_origin nowhere = { .run = 1, .rank = MT_NO_RANK };
	struct mt_record record = { .origin = &nowhere,
				    .kind = MT_ERROR_LINE,
				    .number = MT_NO_NUMBER };
	int ret = mt_pass_new(NULL, pass, err);

	mt_record_set(&record, &given, sizeof(given));
	if (!ret)
		ret = mt_pass_add(*pass, &mt_explain_analysis, NULL, analysis, err);
	if (!ret)
		ret = mt_pass_push(*pass, &record, 1, err);
	return ret ? ret : mt_pass_finish(*pass, err);
}

static int explain_inputs(struct mt_inputs *inputs, struct mt_pass **pass,
			  struct mt_analysis **analysis, struct mt_error *err)
{
	struct mt_analysis *blame = NULL;
	int ret = mt_pass_new(cli_join_options(), pass, err);

	if (!ret)
		ret = mt_pass_add(*pass, &mt_hang_analysis, NULL, &blame, err);
	if (!ret)
		ret = mt_pass_add(*pass, &mt_explain_analysis, blame, analysis, err);
	if (!ret)
		ret = cli_read(inputs, *pass, err);
	if (!ret)
		cli_join_warnings(mt_join_notes(mt_pass_join(*pass)));
	return ret;
}

/* inputs is NULL for the error that the options describe. */
static int explain(struct mt_inputs *inputs, struct mt_error *err)
{
	struct mt_analysis *analysis = NULL;
	struct mt_pass *pass = NULL;
	const int ret = inputs ? explain_inputs(inputs, &pass, &analysis, err) :
				 explain_given(&pass, &analysis, err);

	if (!ret)
		(cli_output.json ? mt_diagnosis_print_json :
				   mt_diagnosis_print)(cli_stdout(), mt_diagnosis_result(analysis));
	mt_pass_free(pass);
	return ret;
}

static int check_given(int count)
{
	if (count)
		return cli_fail("give an input, or --status and --vendor, but not both");
	if (!(given.flags & (MT_LINE_HAS_STATUS | MT_LINE_HAS_SYNDROME)))
		return cli_fail("a vendor error has no meaning by itself: give --status too");
	if (given.flags & MT_LINE_HAS_STATUS && given.flags & MT_LINE_HAS_SYNDROME &&
	    given.status != mt_status_from_syndrome(given.syndrome))
		return cli_fail(
			"syndrome 0x%x is status %u, not %u; is it the vendor's (--vendor)?",
			given.syndrome, mt_status_from_syndrome(given.syndrome), given.status);
	if (given.flags & MT_LINE_HAS_STATUS && given.status == MT_STATUS_SUCCESS)
		return cli_fail("status 0 is success, so there is no error to explain");
	return CLI_DONE;
}

static int run(int count, char **operands)
{
	struct mt_inputs *inputs = NULL;
	struct mt_error err;
	int ret = 0;

	if (given.flags && check_given(count))
		return CLI_FAILED;
	if (!given.flags && !count)
		return cli_fail(
			"give a log, a trace or a capture; '-' for what is pasted or piped in; "
			"or --status N --vendor N");
	if (count == 1 && !strcmp(operands[0], "-") && isatty(STDIN_FILENO))
		cli_note("paste the log, then press Ctrl-D");
	cli_mute_note(MT_LOG_ERROR_LINES_ONLY);
	if (count)
		ret = cli_inputs_new(operands, count, false, &inputs, &err);
	if (!ret)
		ret = explain(inputs, &err);
	mt_inputs_free(inputs);
	return cli_reading_status(ret ? cli_report(&err) : CLI_DONE);
}

const struct cli_command cli_explain_command = {
	.name = "explain",
	.operands = "[INPUT...]",
	.summary = "say what failed first, what it means, and which end to look at",
	.description =
		"Reads logs as they were pasted, traces and packet captures. It gives the first real "
		"error, with the flushes behind it as a count; across hosts, the likely origin comes "
		"first. Facts and likely causes are kept apart, and a vendor syndrome is given a "
		"meaning only where one is published.\n\n"
		"With a trace it shows the failed request and those before it, and checks it against "
		"its MRs. With no error, as after a hang, it shows what was still outstanding. With a "
		"capture, it puts NAKs and retransmissions next to the requests that they delayed.\n\n"
		"The exit status is 0 whether or not the input holds an error.",
	.examples = "mlx5trace explain job.log\n"
		    "dmesg | mlx5trace explain -\n"
		    "mlx5trace explain traces/ capture.pcap\n"
		    "mlx5trace explain --status 12 --vendor 129",
	.options = { options, cli_json_options, cli_reading_options },
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
