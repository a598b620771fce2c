/* Checks that do the thing, each in a process of its own so that it may crash or hang. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "capture/abi/sysfs.h"
#include "doctor/internal.h"

#define PATIENCE_S 60
#define ERRORS_BYTES_MAX 16384
#define NOT_RUN 127
#define OWN_PREFIX "\nmlx5trace"

/* A replay of what comes on standard input, with a check of the data. */
#define REPLAY "replay", "-", "--mode", "asap", "--verify"
#define RECORD "record", "--quiet", "-o", "/dev/null"

/* One signaled RDMA write of 4 KiB, as an MLX5_DEBUG log. */
static const char one_write[] = "dump wqe at 0x1000\n"
				"00000008 00010103 00000008 00000000\n"
				"00000000 00002000 00005678 00000000\n"
				"00001000 00001234 00000000 00001000\n";

/* Its wait status, or -1. */
static int wait_for(pid_t pid)
{
	int status = -1;

	while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	return status;
}

static int run(const char *const *argv, int input, int errors)
{
	const pid_t pid = fork();

	if (!pid) {
		const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

		alarm(PATIENCE_S);
		if (nowhere >= 0 && dup2(input, STDIN_FILENO) >= 0 &&
		    dup2(nowhere, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0)
			execv(argv[0], (char *const *)argv);
		_exit(NOT_RUN);
	}
	return wait_for(pid);
}

/* Leaves out libibverbs' complaint about each provider that a partial build lacks. */
static void read_errors(int fd, struct mt_text *said)
{
	char text[ERRORS_BYTES_MAX] = "";
	char *rest = NULL;

	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (!strstr(line, "couldn't load driver"))
			mt_text_append(said, "\n%s", line);
	}
}

/* Gives its wait status or -1, and each line of its standard error after a line end. */
static int run_on_one_write(const char *const *argv, struct mt_text *said)
{
	const int input = memfd_create("input", MFD_CLOEXEC);
	const int errors = memfd_create("errors", MFD_CLOEXEC);
	int status = -1;

	if (input >= 0 && errors >= 0 && pwrite(input, one_write, strlen(one_write), 0) > 0) {
		status = run(argv, input, errors);
		read_errors(errors, said);
	}
	if (input >= 0)
		close(input);
	if (errors >= 0)
		close(errors);
	return status;
}

/* A warning of our own, as of a queue that fails its self-check, fails a trial too. */
static bool try(struct mt_check *check, const char *what, const char *const *argv)
{
	struct mt_text said = { "" };
	const int status = run_on_one_write(argv, &said);
	const bool passed = !status && !strstr(said.text, OWN_PREFIX);

	mt_text_append(&check->text, "%s %s", what, passed ? "works" : "failed");
	if (passed)
		return true;
	if (status < 0)
		mt_text_append(&check->text, ": it could not be started");
	else if (WIFSIGNALED(status))
		mt_text_append(&check->text, ": %s",
			       WTERMSIG(status) == SIGALRM ? "it hung" :
							     strsignal(WTERMSIG(status)));
	mt_text_append(&check->text, "%s", said.text);
	check->status = MT_CHECK_FAILED;
	return false;
}

bool mt_try_simulating(struct mt_checkup *checkup, const char *program)
{
	return try(mt_check_add(checkup, "try_sim", NULL), "a replay on the software device",
		   (const char *[]){ program, REPLAY, "--sim", NULL });
}

bool mt_try_recording(struct mt_checkup *checkup, const char *program, const char *device)
{
	struct mt_check *check = mt_check_add(checkup, "try_record", device);

	if (device)
		return try(check, "recording a looped-back replay",
			   (const char *[]){ program, RECORD, "--", program, REPLAY, "-d", device,
					     NULL });
	return try(check, "recording on the software device",
		   (const char *[]){ program, RECORD, "--sim", "--", program, REPLAY, NULL });
}

bool mt_try_gpu(struct mt_checkup *checkup, const char *program, const char *device,
		const char *registration)
{
	struct mt_check *check = mt_check_add(checkup, "try_gpu", device);
	struct mt_text what = { "" };

	mt_text_append(&what, "a replay from GPU 0 by %s", registration);
	mt_check_text(check, "registration", registration);
	if (try(check, what.text,
		(const char *[]){ program, REPLAY, "-d", device, "--cuda", "0", "--cuda-register",
				  registration, NULL }))
		return true;
	mt_advise(check, MT_CHECK_WARNING, "One of dmabuf and peermem is enough.");
	return false;
}

/* Yama lets a process reach its descendants anyway, so here a child reaches its parent. */
static _Noreturn void be_reached(void)
{
	const pid_t parent = getpid();
	char byte = 0;
	pid_t child;
	int status;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	child = fork();
	if (!child) {
		const struct iovec place = { &byte, 1 };

		_exit(process_vm_readv(parent, &place, 1, &place, 1, 0) != 1 ||
				      process_vm_writev(parent, &place, 1, &place, 1, 0) != 1 ?
			      errno :
			      0);
	}
	status = wait_for(child);
	_exit(status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EPERM);
}

bool mt_try_sharing_memory(struct mt_checkup *checkup)
{
	struct mt_check *check = mt_check_add(checkup, "try_sim_processes", NULL);
	const pid_t pid = fork();
	char scope[8];
	int status;

	if (!pid)
		be_reached();
	status = wait_for(pid);
	mt_text_append(&check->text, "the software device %s move data between processes",
		       status ? "cannot" : "can");
	if (!status)
		return true;
	mt_text_append(&check->text, ": process_vm_writev: %s",
		       strerror(status > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EPERM));
	if (mt_read_small(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope") &&
	    scope[0] > '1')
		mt_advise(check, MT_CHECK_WARNING,
			  "kernel.yama.ptrace_scope is %s, and must be 0 or 1.", scope);
	else
		mt_advise(
			check, MT_CHECK_WARNING,
			"A seccomp filter or a security module forbids it; Docker allows it with --cap-add SYS_PTRACE.");
	mt_text_append(&check->advice, " A looped-back replay does not need it.");
	return false;
}
