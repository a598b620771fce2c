/* mlx5trace audit: check the use of MRs and queues against their lifetimes. */
#include "output/audit.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"

/* It has an audit or a history. */
struct reading {
	struct mt_audit *audit;
	struct mt_whatis *whatis;
	struct mt_join *join;
};

static uint64_t subject;

static const struct cli_option options[] = {
	{ .name = "whatis",
	  .value = "ADDRESS|KEY",
	  .parse = cli_u64,
	  .target = &subject,
	  .help = "tell who registered this, what used it and who freed it; hex needs its 0x" },
	{ NULL },
};

static int on_entry(void *arg, const struct mt_entry *entry, struct mt_error *err)
{
	const struct reading *reading = arg;

	if (reading->whatis)
		return mt_whatis_entry(reading->whatis, entry, err);
	return mt_audit_entry(reading->audit, reading->join, entry, err);
}

static int on_retired(void *arg, struct mt_request *request, struct mt_error *err)
{
	const struct reading *reading = arg;

	if (!reading->whatis)
		return mt_audit_retired(reading->audit, reading->join, request, err);
	mt_whatis_retired(reading->whatis, reading->join, request);
	return 0;
}

/* Returns the exit status. */
static int print_result(const struct reading *reading)
{
	const struct mt_audit_result *result;
	struct mt_error err;

	cli_join_warnings(mt_join_notes(reading->join));
	if (reading->whatis) {
		mt_whatis_finish(reading->whatis, reading->join);
		(cli_output.json ? mt_whatis_print_json : mt_whatis_print)(cli_stdout(),
									   reading->whatis);
		return CLI_DONE;
	}
	if (mt_audit_finish(reading->audit, reading->join, &err))
		return cli_report(&err);
	result = mt_audit_result(reading->audit);
	(cli_output.json ? mt_audit_print_json : mt_audit_print)(cli_stdout(), result);
	if (result->faults)
		return CLI_FINDING;
	return result->conclusive ? CLI_DONE : CLI_INCONCLUSIVE;
}

static int run(int count, char **operands)
{
	struct reading reading = { 0 };
	const struct mt_join_hooks hooks = { .entry = on_entry,
					     .retired = on_retired,
					     .arg = &reading };
	struct mt_inputs *inputs = NULL;
	struct mt_error err;
	int status, ret;

	if (cli_given("whatis"))
		ret = mt_whatis_new(subject, &reading.whatis, &err);
	else
		ret = mt_audit_new(cli_join_options()->filter, &reading.audit, &err);
	if (!ret)
		ret = cli_inputs_new(operands, count, false, &inputs, &err);
	if (!ret)
		ret = mt_join_new(cli_join_options(), &hooks, &reading.join, &err);
	if (!ret)
		ret = cli_inputs_join(inputs, reading.join, &err);
	status = ret ? cli_report(&err) : print_result(&reading);
	mt_join_free(reading.join);
	mt_whatis_free(reading.whatis);
	mt_audit_free(reading.audit);
	mt_inputs_free(inputs);
	return cli_reading_status(status);
}

const struct cli_command cli_audit_command = {
	.name = "audit",
	.operands = "INPUT...",
	.summary = "find misused MRs and queues in a trace, with the code that made them",
	.description =
		"Does for RDMA objects what a debugging allocator does for memory. It finds a key "
		"used after its MR was deregistered, an MR deregistered with requests in flight, a "
		"range outside its MR, missing access rights, a send that found no receive, and a send "
		"queue filled with unsignaled requests. MRs, QPs and CQs that were never freed are "
		"notes. Remote keys are checked when the peer's trace is given too.\n\n"
		"The exit status is 1 for a fault, 0 for none, and 3 if the input, such as a text log "
		"or a capture, holds no lifetimes to check against.",
	.examples = "mlx5trace record -o run.mlx5t -- ./program\n"
		    "mlx5trace audit run.mlx5t\n"
		    "mlx5trace audit client.mlx5t server.mlx5t\n"
		    "mlx5trace audit run.mlx5t --whatis 0x7f3a5c001000",
	.options = { options, cli_json_options, cli_reading_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
