#include "cli/replay_ranks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/units.h"
#include "capture/abi/shm.h"
#include "cli/cli.h"
#include "cli/preload.h"

/* Of a child: its place among the processes, how many there are, and where its parent listens. */
#define HOST_VARIABLE "MLX5TRACE_REPLAY_HOST"
#define HOSTS_VARIABLE "MLX5TRACE_REPLAY_HOSTS"
#define PARENT_VARIABLE "MLX5TRACE_REPLAY_PARENT"
#define END_NS (3 * MT_NS_PER_S)

struct child {
	pid_t pid; /* 0 once it has ended */
	int32_t rank;
	int status;
};

static MT_VEC(struct child) children;

static bool read_variable(const char *name, uint32_t *number)
{
	const char *text = getenv(name);
	uint64_t value;

	if (!text || !mt_parse_u64(text, &value) || value > UINT32_MAX)
		return false;
	*number = (uint32_t)value;
	return true;
}

/* In the order of mt_job_rank(). */
static bool read_job_size(uint32_t *size)
{
	static const char *const names[] = { "WORLD_SIZE",  "OMPI_COMM_WORLD_SIZE",
					     "PMI_SIZE",    "MV2_COMM_WORLD_SIZE",
					     "WORLD_SIZE",  "SLURM_STEP_NUM_TASKS",
					     "SLURM_NTASKS" };

	for (size_t i = !getenv("LOCAL_RANK"); i < MT_COUNT(names); i++)
		if (read_variable(names[i], size))
			return true;
	return false;
}

int cli_find_rank(struct cli_rank *rank, struct mt_address *address, struct mt_error *err)
{
	const char *parent = getenv(PARENT_VARIABLE);

	*rank = (struct cli_rank){ .rank = mt_job_rank() };
	if (parent && read_variable(HOST_VARIABLE, &rank->host) &&
	    read_variable(HOSTS_VARIABLE, &rank->hosts)) {
		rank->is_child = true;
		return mt_address_parse(parent, MT_RENDEZVOUS_PORT, address, err);
	}
	if (rank->rank < 0)
		return 0;
	rank->host = (uint32_t)rank->rank;
	if (!read_job_size(&rank->hosts))
		return mt_fail(
			err, EINVAL,
			"the launcher says that this is rank %d, but not of how many; set WORLD_SIZE",
			rank->rank);
	if (rank->host >= rank->hosts || rank->hosts > MT_HOSTS_MAX)
		return mt_fail(
			err, EINVAL,
			"the launcher says that this is rank %d of %u; a replay takes up to %u ranks, numbered from 0",
			rank->rank, rank->hosts, MT_HOSTS_MAX);
	return 0;
}

static bool export_number(const char *name, int64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, number);
	return !setenv(name, text, 1);
}

/* Other users of this host can reach 127.0.0.1 too. */
static bool make_token(struct mt_rendezvous *rendezvous)
{
	static char token[40];
	uint64_t random[2];

	if (rendezvous->token)
		return true;
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return false;
	snprintf(token, sizeof(token), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	rendezvous->token = token;
	return !setenv(CLI_TOKEN_VARIABLE, token, 1);
}

static _Noreturn void run_child(const char *self)
{
	const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (nothing >= 0)
		dup2(nothing, STDIN_FILENO);
	execv(self, cli_argv);
	_exit(CLI_FAILED);
}

static void reap(struct child *child, int options)
{
	pid_t ended;

	if (!child->pid)
		return;
	do
		ended = waitpid(child->pid, &child->status, options);
	while (ended < 0 && errno == EINTR);
	if (ended)
		child->pid = 0;
}

static int check_children(struct mt_error *err)
{
	for (size_t i = 0; i < children.count; i++) {
		reap(&children.items[i], WNOHANG);
		if (!children.items[i].pid)
			return mt_fail(
				err, ECHILD,
				"the process for rank %d ended before it had joined the replay",
				children.items[i].rank);
	}
	return 0;
}

int cli_start_ranks(const struct mt_plan *plan, struct mt_rendezvous *rendezvous,
		    struct mt_error *err)
{
	char self[PATH_MAX];
	const int ret = cli_find_self(self, err);

	if (ret)
		return ret;
	if (!mt_vec_reserve(&children, plan->ranks.count) || !make_token(rendezvous) ||
	    setenv(PARENT_VARIABLE, rendezvous->listener.name, 1) ||
	    !export_number(HOSTS_VARIABLE, (int64_t)plan->ranks.count))
		return mt_fail_errno(err, "cannot start the ranks");
	rendezvous->check = check_children;
	for (uint32_t host = 0; host < plan->ranks.count; host++) {
		const int32_t rank = plan->ranks.items[host];
		const pid_t pid =
			export_number(HOST_VARIABLE, host) && export_number("RANK", rank) ? fork() :
											    -1;

		if (pid < 0)
			return mt_fail_errno(err, "cannot start a process for rank %d", rank);
		if (!pid)
			run_child(self);
		children.items[children.count++] = (struct child){ .pid = pid, .rank = rank };
	}
	return 0;
}

bool cli_end_ranks(bool after_failure)
{
	const uint64_t deadline_ns = mt_clock_ns(CLOCK_MONOTONIC) + END_NS;
	bool succeeded = true;

	for (size_t i = 0; i < children.count; i++) {
		struct child *child = &children.items[i];

		if (after_failure && child->pid)
			kill(child->pid, SIGTERM);
		while (after_failure && child->pid && mt_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
			usleep(1000);
			reap(child, WNOHANG);
		}
		if (after_failure && child->pid)
			kill(child->pid, SIGKILL);
		reap(child, 0);
		succeeded &= !child->status;
	}
	return succeeded;
}
