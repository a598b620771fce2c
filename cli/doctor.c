/* mlx5trace doctor: what this machine can record and replay. */
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/preload.h"
#include "doctor/checkup.h"
#include "output/prose.h"

#define INDENT "           "

static char *lib_dir;
static struct mt_checkup_options settings;

static const struct cli_option options[] = {
	{ .name = "lib-dir",
	  .value = "DIR",
	  .parse = cli_string,
	  .target = &lib_dir,
	  .help = "check with the rdma-core libraries in DIR, as record --lib-dir runs a command" },
	{ .name = "try",
	  .parse = cli_flag,
	  .target = &settings.try_devices,
	  .help = "also record one looped-back write on each device, and send one from GPU 0" },
	{ NULL },
};

static const char *const status_names[MT_CHECK_STATUS_COUNT] = {
	[MT_CHECK_OK] = "ok",
	[MT_CHECK_ABSENT] = "absent",
	[MT_CHECK_WARNING] = "warning",
	[MT_CHECK_FAILED] = "failed",
};

static const struct {
	const char *key, *text;
} abilities[MT_ABILITY_COUNT] = {
	[MT_CAN_DECODE] = { "decode", "decode, explain and compare traces and logs" },
	[MT_CAN_READ_PACKETS] = { "read_packets", "read packet captures" },
	[MT_CAN_SIMULATE] = { "simulate", "replay on the software device" },
	[MT_CAN_SIMULATE_PROCESSES] = { "simulate_processes",
					"run a server and a client on the software device" },
	[MT_CAN_RECORD] = { "record", "record on an RDMA device" },
	[MT_CAN_RECORD_DEVICE_BYTES] = { "record_device_bytes",
					 "record the WQEs and CQEs of an mlx5 NIC" },
	[MT_CAN_RECORD_DEBUG_LOG] = { "record_debug_log", "record with --source debug-log" },
	[MT_CAN_REPLAY] = { "replay", "replay on an RDMA device" },
	[MT_CAN_REPLAY_GPU] = { "replay_gpu", "replay on an RDMA device from GPU memory" },
};

static void print_indented(struct mt_out *out, const struct mt_text *sentence)
{
	struct mt_text copy = *sentence;
	char *rest = copy.text;

	while (rest) {
		mt_out_text(out, strsep(&rest, "\n"));
		mt_out_str(out, rest ? "\n" INDENT : "\n");
	}
}

static void print_text(struct mt_out *out, const struct mt_checkup *checkup)
{
	for (size_t i = 0; i < checkup->checks.count; i++) {
		const struct mt_check *check = &checkup->checks.items[i];

		if (!i || check->section != check[-1].section)
			mt_out_printf(out, "%s%s\n", i ? "\n" : "", check->section);
		mt_out_printf(out, "  %-8s ", status_names[check->status]);
		mt_out_text(out, check->subject);
		mt_out_str(out, check->subject[0] ? ": " : "");
		print_indented(out, &check->text);
		if (check->advice.text[0]) {
			mt_out_str(out, INDENT);
			print_indented(out, &check->advice);
		}
	}
	mt_out_str(out, "\nThis machine can\n");
	for (size_t i = 0; i < MT_ABILITY_COUNT; i++)
		mt_out_printf(out, "  %-8s %s\n", checkup->can[i] ? "yes" : "no",
			      abilities[i].text);
	if (checkup->can[MT_CAN_REPLAY] && !settings.try_devices)
		mt_out_str(out, "\nNothing was sent on a device. --try tries each one.\n");
}

static void print_json_check(struct mt_json *json, const struct mt_check *check)
{
	mt_json_object(json, NULL);
	mt_json_string(json, "id", check->id);
	mt_json_known_text(json, "subject", check->subject);
	mt_json_string(json, "status", status_names[check->status]);
	mt_json_string(json, "text", check->text.text);
	mt_json_known_text(json, "advice", check->advice.text);
	mt_json_object(json, "facts");
	for (uint32_t i = 0; i < check->fact_count; i++) {
		const struct mt_check_fact *fact = &check->facts[i];

		if (fact->type == MT_FACT_TEXT)
			mt_json_string(json, fact->name, fact->text);
		else if (fact->type == MT_FACT_NUMBER)
			mt_json_u64(json, fact->name, fact->number);
		else
			mt_json_bool(json, fact->name, fact->number);
	}
	mt_json_end(json);
	mt_json_end(json);
}

static void print_json(struct mt_out *out, const struct mt_checkup *checkup)
{
	struct mt_json json = { 0 };

	mt_json_document(&json, out, "doctor");
	mt_json_string(&json, "version", MT_VERSION);
	mt_json_object(&json, "can");
	for (size_t i = 0; i < MT_ABILITY_COUNT; i++)
		mt_json_bool(&json, abilities[i].key, checkup->can[i]);
	mt_json_end(&json);
	mt_json_array(&json, "checks");
	for (size_t i = 0; i < checkup->checks.count; i++)
		print_json_check(&json, &checkup->checks.items[i]);
	mt_json_end(&json);
	mt_json_end(&json);
}

static bool check_preload(struct mt_checkup *checkup, enum cli_library library, const char *id,
			  const char *what)
{
	struct mt_check *check = mt_check_add(checkup, id, NULL);
	char path[PATH_MAX];
	struct mt_error err;

	if (cli_library_path(library, path, &err)) {
		mt_text_append(&check->text, "%s is missing: %s", what, err.text);
		check->status = MT_CHECK_FAILED;
		return false;
	}
	mt_text_append(&check->text, "%s is %s", what, path);
	mt_check_text(check, "path", path);
	return true;
}

/* The libraries of this process were chosen when it started, so others take a new start. */
static int enter_lib_dir(struct mt_error *err)
{
	const char *before = getenv("LD_LIBRARY_PATH");
	const size_t length = before ? strlen(before) : 0;
	bool is_debug;
	const int ret = cli_use_lib_dir(lib_dir, &is_debug, err);
	const char *after = getenv("LD_LIBRARY_PATH");

	if (ret || !after || strlen(after) == length)
		return ret;
	execv(settings.program, cli_argv);
	return mt_fail_errno(err, "cannot run %s again", settings.program);
}

static int run(int count, char **operands)
{
	static struct mt_checkup checkup = { .section = "mlx5trace " MT_VERSION };
	static char self[PATH_MAX];
	struct mt_error err;
	int status = CLI_DONE;

	(void)count;
	(void)operands;
	settings.program = self;
	if (cli_find_self(self, &err) || (lib_dir && enter_lib_dir(&err)))
		return cli_report(&err);
	/* A parent that ignores it would leave the trials with no exit status. */
	signal(SIGCHLD, SIG_DFL);
	settings.has_recorder = check_preload(&checkup, CLI_LIBRARY_SHIM, "shim", "the recorder");
	check_preload(&checkup, CLI_LIBRARY_SIM, "sim", "the software device");
	if (mt_checkup_run(&checkup, &settings, &err))
		status = cli_report(&err);
	else
		(cli_output.json ? print_json : print_text)(cli_stdout(), &checkup);
	for (size_t i = 0; i < checkup.checks.count && !status; i++)
		status = checkup.checks.items[i].status == MT_CHECK_FAILED ? CLI_FINDING : CLI_DONE;
	mt_checkup_free(&checkup);
	return status;
}

const struct cli_command cli_doctor_command = {
	.name = "doctor",
	.summary = "say what this machine can record and replay",
	.description =
		"Check the installation, rdma-core's libraries, the host's limits, each RDMA device and port, and the GPUs, "
		"and say what to do about whatever is missing. The software device and the recorder are really tried. "
		"Without --try nothing is sent on a real device and no GPU is used, so it is safe beside a running job.\n\n"
		"The exit status is 1 if a check failed. A machine with no NIC or no GPU fails none.",
	.examples = "mlx5trace doctor\n"
		    "mlx5trace doctor --try\n"
		    "mlx5trace doctor --lib-dir rdma-core/build/lib --json",
	.options = { options, cli_json_options },
	.run = run,
};
