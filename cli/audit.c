/* mlx5trace audit: check the use of MRs and queues against their lifetimes. */
#include "output/audit.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"

static uint64_t subject;

static const struct cli_option options[] = {
	{ .name = "whatis",
	  .value = "ADDRESS|KEY",
	  .parse = cli_u64,
	  .target = &subject,
	  .help = "tell who registered this, what used it and who freed it; hex needs its 0x" },
	{ NULL },
};

/* Returns the exit status. */
static int print_result(const struct mt_analysis *analysis)
{
	const struct mt_audit_result *result;

	if (analysis->ops == &mt_whatis_analysis) {
		(cli_output.json ? mt_whatis_print_json :
				   mt_whatis_print)(cli_stdout(), mt_whatis_result(analysis));
		return CLI_DONE;
	}
	result = mt_audit_result(analysis);
	(cli_output.json ? mt_audit_print_json : mt_audit_print)(cli_stdout(), result);
	if (result->faults)
		return CLI_FINDING;
	return result->conclusive ? CLI_DONE : CLI_INCONCLUSIVE;
}

static int run(int count, char **operands)
{
	const struct mt_analysis_ops *ops =
		cli_given("whatis") ? &mt_whatis_analysis : &mt_audit_analysis;
	struct mt_inputs *inputs = NULL;
	struct mt_pass *pass = NULL;
	struct mt_analysis *analysis;
	struct mt_error err;
	int status;

	if (cli_inputs_new(operands, count, false, &inputs, &err) ||
	    cli_analyze(inputs, ops, &subject, &pass, &analysis, &err))
		status = cli_report(&err);
	else
		status = print_result(analysis);
	mt_pass_free(pass);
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
