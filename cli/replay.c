/* mlx5trace replay: post a trace's traffic again. */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/preload.h"
#include "cli/reading.h"
#include "cli/record.h"
#include "cli/replay_options.h"
#include "output/replay/print.h"
#include "replay/lead.h"
#include "replay/verbs/numa.h"

/* Tells the recorder that the traffic is a replay's; and this program, that it is under it. */
#define REPLAYED_VARIABLE "MLX5TRACE_REPLAYED"
#define RECORDING_VARIABLE "MLX5TRACE_REPLAY_RECORDING"

/* How long ranks wait for each other to start, unless --timeout is given. */
#define RENDEZVOUS_NS (30 * MT_NS_PER_S)

static struct mt_replay_report report;
static struct mt_plan job_plan;
static struct mt_cluster cluster;
static struct mt_rendezvous rendezvous = { .listener.fd = -1 };
static struct mt_device devices[MT_NICS_MAX];
static struct mt_limits limits; /* of all the devices */
static struct mt_gpu gpus[MT_ROLES];
static uint64_t progress_due_ns;
static bool progress_shown;

static void show_now(void)
{
	mt_out_drain(cli_stdout());
}

/* Of a job's ranks, only the one that has the plan prints. */
static bool is_silent(void)
{
	return cli_replay.per_rank && !cli_replay_has_plan();
}

static void show_setup(void)
{
	progress_due_ns = mt_clock_ns(CLOCK_MONOTONIC) + MT_NS_PER_S;
	if (!cli_output.json && !is_silent()) {
		mt_replay_print_setup(cli_stdout(), &report);
		show_now();
	}
}

static void on_placed(void *arg, const struct mt_cluster *placed)
{
	(void)arg;
	if (!cli_replay.per_rank)
		return;
	cluster = *placed;
	/* The software device has one address, but a link for each process. */
	if (devices[0].simulated) {
		cluster.ports = (uint32_t)report.layout->sides.count;
		cluster.hosts_on_a_port = 1;
	}
	report.cluster = &cluster;
	job_plan.processes_on_a_port = cluster.hosts_on_a_port;
	if (!cli_replay.rank.hosts)
		show_setup();
}

static void on_ready(void *arg, const struct mt_endpoint *endpoint)
{
	(void)arg;
	memset(report.memory, 0, sizeof(report.memory));
	for (size_t side = 0; side < endpoint->layout->sides.count; side++) {
		const struct mt_arena *arena = endpoint->sides[side].arena;

		if (arena)
			report.memory[endpoint->layout->sides.items[side].responder] =
				(struct mt_replay_memory){ .gpu = arena->gpu,
							   .registration = arena->registration,
							   .host_areas = arena->host_areas,
							   .here = true,
							   .on_node = arena->on_node };
	}
	show_setup();
}

static void on_progress(void *arg, uint64_t requests)
{
	const uint64_t now_ns = mt_clock_ns(CLOCK_MONOTONIC);

	(void)arg;
	if (now_ns < progress_due_ns)
		return;
	progress_due_ns = now_ns + MT_NS_PER_S;
	progress_shown = true;
	fprintf(stderr, "\r  %s requests posted", mt_show_count(requests).text);
}

/* ret is the session's. */
static int conclude(int ret, struct mt_grade *grade, const struct mt_error *err)
{
	static const int statuses[] = { [MT_FINISHED] = CLI_DONE,
					[MT_INTERRUPTED] = CLI_INCONCLUSIVE,
					[MT_FAULTED] = CLI_FINDING,
					[MT_BROKEN] = CLI_FAILED };
	const int status = ret ? CLI_FAILED : statuses[grade->finish];

	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = false;
	report.grade = grade;
	if (!ret && !is_silent() && cli_output.json)
		mt_replay_print_json(cli_stdout(), &report);
	else if (!ret && !is_silent())
		mt_replay_print_grade(cli_stdout(), &report);
	show_now();
	if (status == CLI_INCONCLUSIVE && !is_silent())
		cli_warn("%s", grade->why.text);
	else if (status != CLI_DONE && status != CLI_INCONCLUSIVE && !cli_replay.rank.is_child)
		cli_report(ret ? err : &grade->why);
	report.grade = NULL;
	mt_grade_free(grade);
	return status;
}

static int serve(void)
{
	const struct mt_replay_config *session = &cli_replay.session;
	struct mt_listener listener;
	struct mt_error err;
	int status = CLI_DONE;

	if (mt_listen(&cli_replay.address, &listener, &err))
		return cli_report(&err);
	cli_note("listening on %s%s", listener.name, session->token ? "" : ", with no token");
	report.peer = listener.name;
	for (uint32_t served = 1; listener.fd >= 0 && !*session->stop; served++) {
		struct mt_layout layout = { 0 };
		struct mt_grade grade = { 0 };
		int ret;

		report.layout = &layout;
		ret = mt_session_serve(session, &listener, served == cli_replay.peers, &layout,
				       &grade, &err);
		/* A listener with no limit on peers is ended by a signal, which is no failure. */
		if (ret != -EINTR || cli_replay.peers) {
			ret = conclude(ret, &grade, &err);
			status = status ? status : ret;
		}
		report.layout = NULL;
		mt_layout_free(&layout);
	}
	report.peer = NULL;
	mt_listener_close(&listener);
	return status;
}

static int join_ranks(void)
{
	const struct cli_rank *rank = &cli_replay.rank;
	const struct mt_introduction introduction =
		mt_introduce(rank->host, rank->hosts, rank->rank);
	struct mt_grade grade = { 0 };
	struct mt_error err;

	return conclude(mt_session_join(&cli_replay.session, &cli_replay.address, &rendezvous,
					&introduction, &grade, &err),
			&grade, &err);
}

static int lead_own_ranks(struct mt_plan *plan)
{
	struct mt_grade grade = { 0 };
	struct mt_error err;
	int status, ret = mt_listen(&cli_replay.address, &rendezvous.listener, &err);

	if (!ret)
		ret = cli_start_ranks(plan, &rendezvous, &err);
	if (!ret)
		ret = mt_lead_others(&cli_replay.session, &rendezvous, (uint32_t)plan->ranks.count,
				     &plan->layout, &plan->scripts, &grade, &err);
	mt_listener_close(&rendezvous.listener);
	if (!cli_end_ranks(ret) && !ret && grade.finish == MT_FINISHED)
		status = CLI_FAILED;
	else
		status = CLI_DONE;
	ret = conclude(ret, &grade, &err);
	return ret || !status ? ret : cli_fail("a rank failed after its replay had finished");
}

/* lead is NULL unless a launcher's ranks are being gathered. */
static int play(struct mt_plan *plan, struct mt_lead *lead)
{
	const struct mt_replay_config *session = &cli_replay.session;
	struct mt_grade grade = { 0 };
	struct mt_error err;
	int ret = 0;

	if (cli_replay.per_rank && !lead)
		return lead_own_ranks(plan);
	if (cli_replay.connect)
		ret = mt_lead_connect(session, &cli_replay.address, &lead, &err);
	if (!ret)
		ret = lead ? mt_lead_play(lead, &plan->layout, &plan->scripts, &grade, &err) :
			     mt_session_loop_back(session, &plan->layout, &plan->scripts, &grade,
						  &err);
	return conclude(ret, &grade, &err);
}

/* DC is tried only for a plan that has it, so that other recordings do not show the trial. */
static bool lacks_dc(const struct mt_layout *layout)
{
	const struct mt_replay_qp *end = layout->ends.items;

	while (end < layout->ends.items + layout->ends.count && end->type != MT_QP_DC)
		end++;
	for (uint32_t i = 0;
	     i < report.device_count && end < layout->ends.items + layout->ends.count; i++)
		if (!mt_mlx5_has_dc(devices[i].pd, end->tuning.flags & MT_LARGE_SEND_CQES))
			return true;
	return false;
}

static int plan_for_devices(struct mt_inputs *inputs, struct mt_plan *plan, struct mt_error *err)
{
	const struct mt_source_factory factory = mt_inputs_factory(inputs);
	const int ret = mt_plan_make(&factory, &cli_replay.plan, plan, err);

	if (ret || !lacks_dc(&plan->layout))
		return ret;
	limits.dc = false;
	mt_plan_free(plan);
	return mt_plan_make(&factory, &cli_replay.plan, plan, err);
}

static int make_plan(struct mt_inputs *inputs, struct mt_plan *plan, struct mt_error *err)
{
	const int ret = plan_for_devices(inputs, plan, err);
	/* These say better why nothing was selected. */
	const int checked = (!ret || ret == -ENODATA) && plan->notes.entries ?
				    cli_check_input(inputs, &plan->notes, err) :
				    0;

	/* The software device gives each process a link. */
	if (cli_replay.per_rank && !cli_replay.rank.hosts && !cli_sim && !devices[0].simulated)
		plan->processes_on_a_port = (uint32_t)plan->ranks.count;
	report.plan = plan;
	report.layout = &plan->layout;
	report.peer = cli_replay.connect;
	return checked ? checked : ret;
}

static int show_plan(const struct mt_plan *plan)
{
	cli_join_warnings(&plan->notes);
	if (cli_reading_status(CLI_DONE))
		return CLI_FAILED;
	if (!cli_output.json)
		mt_replay_print_plan(cli_stdout(), plan, cli_replay.dry_run);
	else if (cli_replay.dry_run)
		mt_replay_print_json(cli_stdout(), &report);
	show_now();
	return CLI_DONE;
}

static int gather_ranks(struct mt_lead **lead, struct mt_error *err)
{
	int ret;

	if (!cli_replay.rank.hosts || cli_replay.dry_run)
		return 0;
	cli_allow_many_files();
	ret = mt_listen(&cli_replay.address, &rendezvous.listener, err);
	if (!ret && !rendezvous.token && cli_replay.rank.hosts > 1)
		cli_note("listening for the ranks on %s, with no token", rendezvous.listener.name);
	return ret ? ret :
		     mt_lead_gather(&cli_replay.session, &rendezvous, cli_replay.rank.hosts, lead,
				    err);
}

static int replay(int count, char **operands)
{
	struct mt_inputs *inputs = NULL;
	struct mt_lead *lead = NULL;
	struct mt_error err = { .text = "its input is damaged (--strict)" };
	int status, ret = gather_ranks(&lead, &err);

	if (!ret)
		ret = cli_inputs_new(operands, count, true, &inputs, &err);
	if (!ret)
		ret = make_plan(inputs, &job_plan, &err);
	status = ret ? cli_report(&err) : show_plan(&job_plan);
	if (status && lead)
		mt_lead_give_up(lead, &err);
	else if (!status && !cli_replay.dry_run)
		status = play(&job_plan, lead);
	mt_plan_free(&job_plan);
	mt_inputs_free(inputs);
	return status;
}

static int open_gpus(struct mt_error *err)
{
	const uint64_t numbers[MT_ROLES] = { cli_replay.gpu, cli_replay.responder_gpu };
	int ret = 0;

	for (uint32_t side = 0; side < MT_ROLES && !ret; side++) {
		if (numbers[side] != CLI_NO_GPU)
			ret = mt_gpu_open(numbers[side], cli_replay.cuda_sync, &gpus[side], err);
		cli_replay.session.endpoint.gpus[side] = gpus[side].context ? &gpus[side] : NULL;
	}

	return ret;
}

static void lower_limits(const struct mt_limits *other)
{
	limits.message_bytes = MT_MIN(limits.message_bytes, other->message_bytes);
	limits.mtu_bytes = MT_MIN(limits.mtu_bytes, other->mtu_bytes);
	limits.depth = MT_MIN(limits.depth, other->depth);
	limits.sges = MT_MIN(limits.sges, other->sges);
	limits.atomics &= other->atomics;
	limits.srqs &= other->srqs;
	limits.dc &= other->dc;
}

static int open_devices(struct mt_error *err)
{
	const uint32_t count = cli_replay.plan.nic_count;
	int ret = 0;

	/* A dry run heeds a device's limits only if it is asked to. */
	if (cli_replay.dry_run && !cli_sim && !cli_given("device"))
		return 0;
	for (uint32_t i = 0; i < count && !ret; i++) {
		cli_replay.device.name = cli_replay.device_names[i];
		ret = mt_device_open(&cli_replay.device, &devices[i], err);
		if (!ret)
			ret = mt_numa_choose(&devices[i], cli_replay.numa, err);
		if (!i)
			limits = devices[0].limits;
		lower_limits(&devices[i].limits);
	}
	report.threads_on_node = !ret && mt_numa_bind_threads(devices, count);
	report.device = cli_replay.session.endpoint.devices = devices;
	report.device_count = cli_replay.session.endpoint.device_count = count;
	cli_replay.plan.limits = &limits;
	return ret;
}

static int run_here(int count, char **operands)
{
	struct mt_error err;
	int status;

	cli_replay.session.stop = cli_replay.plan.stop = cli_catch_stop();
	cli_replay.session.ready = on_ready;
	cli_replay.session.placed = on_placed;
	cli_replay.session.progress = isatty(STDERR_FILENO) && !is_silent() ? on_progress : NULL;
	rendezvous.token = cli_replay.session.token;
	rendezvous.patience_ns =
		cli_given("timeout") ? cli_replay.session.timeout_ns : RENDEZVOUS_NS;
	if (cli_replay.listen && count)
		cli_note("a listener gets its plan from the peer, so %s is not read", operands[0]);
	if (open_gpus(&err) || open_devices(&err))
		status = cli_report(&err);
	else if (cli_replay_has_plan())
		status = replay(count, operands);
	else
		status = cli_replay.listen ? serve() : cli_replay.dry_run ? CLI_DONE : join_ranks();
	for (uint32_t i = 0; i < MT_NICS_MAX; i++)
		mt_device_close(&devices[i]);
	for (uint32_t side = 0; side < MT_ROLES; side++) {
		if (mt_gpu_close(&gpus[side], &err))
			status = cli_report(&err);
	}
	return status;
}

/* The files that -o could name, for any host, process or rank. Free it either way. */
static bool find_outputs(glob_t *found)
{
	char *pattern = malloc(2 * strlen(cli_output.path) + 1), *to = pattern;
	bool any;

	for (const char *at = cli_output.path; pattern && *at; at++) {
		const bool is_field = *at == '%' && at[1] && *++at != '%';

		if (!is_field && strchr("*?[\\", *at))
			*to++ = '\\';
		*to++ = is_field ? '*' : *at;
	}
	if (pattern)
		*to = '\0';
	any = pattern && !glob(pattern, GLOB_NOSORT, NULL, found);
	free(pattern);
	return any;
}

/* A rank that has no plan need not see the input, but must not replace it if it does. */
static int refuse_overwrite(int count, char **operands, struct mt_error *err)
{
	struct mt_inputs *inputs = NULL;
	const char *input = NULL;
	glob_t found = { 0 };
	const bool has_plan = cli_replay_has_plan();
	const bool look = find_outputs(&found) ? count && !cli_replay.listen : has_plan;
	int ret = look ? cli_inputs_new(operands, count, false, &inputs, err) : 0;

	if (look && !ret && mt_inputs_include(inputs, cli_output.path))
		input = cli_output.path;
	for (size_t i = 0; look && !ret && !input && i < found.gl_pathc; i++)
		input = mt_inputs_include(inputs, found.gl_pathv[i]) ? found.gl_pathv[i] : NULL;
	ret = input    ? mt_fail(err, EINVAL, "%s is an input; give -o another file", input) :
	      has_plan ? ret :
			 0;
	mt_inputs_free(inputs);
	globfree(&found);
	return ret;
}

/* -o: this program runs again as the command of `record`. */
static int run_recorded(int count, char **operands)
{
	static char self[PATH_MAX], mode[48];
	const struct mt_plan_options *plan = &cli_replay.plan;
	struct mt_error err;

	if ((!cli_replay.rank.is_child && refuse_overwrite(count, operands, &err)) ||
	    cli_apply_sim(&err) || cli_find_self(self, &err))
		return cli_report(&err);
	if (setenv(REPLAYED_VARIABLE, "1", 1) || setenv(RECORDING_VARIABLE, "1", 1))
		return cli_fail("cannot run this program under the recorder: %s", strerror(errno));
	cli_argv[0] = self;
	snprintf(mode, sizeof(mode), plan->speed == 1 ? "%s" : "%s at speed %g",
		 mt_mode_names[plan->mode], plan->speed);
	return cli_record_losslessly(cli_argv, cli_replay.listen ? NULL : mode);
}

static int run(int count, char **operands)
{
	struct mt_error err;

	if (cli_replay_settle(count, &err))
		return cli_report(&err);
	/* Ranks that this process starts record themselves. */
	if (cli_output.path && cli_replay.per_rank && !cli_replay.rank.hosts) {
		if (refuse_overwrite(count, operands, &err))
			return cli_report(&err);
	} else if (cli_output.path && !getenv(RECORDING_VARIABLE)) {
		return run_recorded(count, operands);
	}
	return cli_enter_sim(&err) ? cli_report(&err) : run_here(count, operands);
}

const struct cli_command cli_replay_command = {
	.name = "replay",
	.operands = "INPUT... [--sim | -d DEVICE]",
	.summary = "post a trace's traffic again, without the application",
	.description =
		"Reposts the requests of a trace, a log or a packet capture through ordinary verbs: the same "
		"QPs, opcodes, sizes, flags and order, with fresh keys and addresses. The other end is a "
		"responder in this process, or a second host; with --per-rank, each rank of a job has a process. What cannot be replayed is listed before the "
		"run, and the replay ends by grading itself. -o records it as a trace of its own.\n\n"
		"timed keeps the recorded times, and shows latency under the same load. dependent posts each "
		"request once the completions and the peers' writes before it have come, plus the recorded think time, so a slower "
		"NIC makes a longer run. asap is limited only by the queues.\n\n"
		"The exit status is 1 if a request failed, stalled or moved wrong data, and 3 after Ctrl-C.",
	.examples = "mlx5trace replay run.mlx5t --sim\n"
		    "mlx5trace replay run.mlx5t -d mlx5_0 --mode dependent -o again.mlx5t\n"
		    "mlx5trace replay run.mlx5t -d mlx5_0 --cuda 0 --peer-cuda 1 --verify\n"
		    "mpirun -n 8 mlx5trace replay run/ --per-rank -d mlx5_0 --mode dependent\n"
		    "mlx5trace replay --listen 192.0.2.1\n"
		    "mlx5trace replay run.mlx5t --connect 192.0.2.1",
	.options = { cli_replay_options, cli_sim_options, cli_link_options, cli_output_options,
		     cli_json_options, cli_reading_options },
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
