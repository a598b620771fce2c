/* mlx5trace snapshot: the last entries of the rings of a process that nobody was recording. */
#include "capture/snapshot/snapshot.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/trace_out.h"

struct subject {
	char name[PATH_MAX]; /* "process 4711", or the core's path */
	int core_fd; /* -1 for a process */
	struct mt_memory memory;
};

static int open_process(struct subject *subject, const char *number, struct mt_error *err)
{
	const unsigned long long pid = strtoull(number, NULL, 10);

	snprintf(subject->name, sizeof(subject->name), "process %s", number);
	if (!pid || pid > INT32_MAX)
		return mt_fail(err, ESRCH, "there is no %s", subject->name);
	return mt_memory_of_process(&subject->memory, (pid_t)pid, err);
}

static int open_core(struct subject *subject, const char *path, struct mt_error *err)
{
	struct stat core, output;

	mt_copy_text(subject->name, sizeof(subject->name), path);
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	subject->core_fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (subject->core_fd < 0 && errno == EACCES)
		return mt_fail(err, EACCES,
			       "no permission to read %s: run this as its owner, or with sudo",
			       path);
	if (subject->core_fd < 0 || fstat(subject->core_fd, &core))
		return mt_fail_errno(err, "cannot open %s", path);
	if (!stat(cli_output.path, &output) && output.st_dev == core.st_dev &&
	    output.st_ino == core.st_ino)
		return mt_fail(err, EINVAL, "%s is the input; give -o another file",
			       cli_output.path);
	return mt_memory_of_core(&subject->memory, subject->core_fd, path, err);
}

static int put_record(void *arg, const struct mt_record *record, struct mt_error *err)
{
	return mt_writer_add(arg, record, err);
}

static int fail_for_lack_of_rings(const struct subject *subject, const struct mt_snapshot *snapshot,
				  struct mt_error *err)
{
	const char *why = "It has posted nothing to an mlx5 device, or its rings are in GPU memory";

	if (subject->memory.missing_bytes)
		why = "The file is cut short, as by 'ulimit -c' or a full disk";
	else if (snapshot->verbs_qps)
		why = "It has QPs, but they are unused or not of an mlx5 device";
	else if (subject->core_fd < 0)
		why = "Is it the rank itself, and not its launcher? Rings in GPU memory are not read";
	return mt_fail(
		err, ENODATA,
		"found no send ring or CQ with entries in %s (%s searched); nothing was written. %s",
		subject->name, mt_show_bytes((double)subject->memory.total_bytes).text, why);
}

static void tell(const struct subject *subject, const struct mt_snapshot *snapshot,
		 const char *path)
{
	if (subject->memory.missing_bytes)
		cli_warn("%s is cut short by %s, so rings may be missing", subject->name,
			 mt_show_bytes((double)subject->memory.missing_bytes).text);
	if (snapshot->moving_rings)
		cli_note(
			"the process is still posting on %u QP%s, whose newest entries are left out",
			snapshot->moving_rings, mt_plural(snapshot->moving_rings));
	if (snapshot->guessed_rings)
		cli_warn(
			"several CQs have the QP number of %u send ring%s, so their pairing is a guess",
			snapshot->guessed_rings, mt_plural(snapshot->guessed_rings));
	cli_note("wrote %s: %s WQE%s of %u send ring%s and %s CQE%s of %u CQ%s, %s with an error",
		 path, mt_show_count(snapshot->wqes).text, mt_plural(snapshot->wqes),
		 snapshot->send_rings, mt_plural(snapshot->send_rings),
		 mt_show_count(snapshot->cqes).text, mt_plural(snapshot->cqes), snapshot->cqs,
		 mt_plural(snapshot->cqs),
		 snapshot->error_cqes ? mt_show_count(snapshot->error_cqes).text : "none");
}

static int write_trace(struct subject *subject, struct mt_error *err)
{
	struct mt_origins origins = { 0 };
	struct mt_snapshot snapshot = { .origins = &origins, .put = put_record };
	struct cli_trace_out out;
	int ret = cli_trace_out_open(&out, NULL, err);

	if (ret)
		return ret;
	snapshot.arg = out.writer;
	ret = mt_snapshot_take(&snapshot, &subject->memory, err);
	if (ret)
		mt_error_set(err, "no snapshot of %s: %s", subject->name, err->text);
	else if (!snapshot.wqes && !snapshot.cqes)
		ret = fail_for_lack_of_rings(subject, &snapshot, err);
	else
		ret = mt_writer_finish(out.writer, err);
	if (ret)
		mt_outfile_discard(&out.file);
	else
		ret = mt_outfile_commit(&out.file, err);
	if (!ret)
		tell(subject, &snapshot, out.file.path);
	cli_trace_out_free(&out);
	mt_origins_free(&origins);
	return ret;
}

static int run(int count, char **operands)
{
	const char *operand = operands[0];
	const bool is_pid = operand[0] && !operand[strspn(operand, "0123456789")];
	struct subject subject = { .core_fd = -1 };
	struct mt_error err;
	int ret;

	(void)count;
	if (!cli_output.path)
		return cli_fail("give -o OUT, the trace to write");
	ret = (is_pid ? open_process : open_core)(&subject, operand, &err);
	if (!ret)
		ret = write_trace(&subject, &err);
	mt_memory_free(&subject.memory);
	if (subject.core_fd >= 0)
		close(subject.core_fd);
	return ret ? cli_report(&err) : CLI_DONE;
}

const struct cli_command cli_snapshot_command = {
	.name = "snapshot",
	.operands = "PID|CORE -o OUT",
	.summary = "save what the rings of a hung or crashed process still hold",
	.description =
		"Finds the mlx5 send rings and CQs in a live process or a core file, whether libmlx5 or "
		"UCX drives them, and writes their last entries as a trace with no times. The process "
		"need not have been started in any special way. 'mlx5trace explain OUT' then shows any "
		"error with its WQE, and the last sends of each QP.\n\n"
		"It only reads, does not stop the process, and touches no device mapping. It needs the "
		"permission that a debugger would, and says what would grant it. If it finds no entry, "
		"it writes nothing and exits with status 2.",
	.examples = "mlx5trace snapshot 4711 -o hung.mlx5t && mlx5trace explain hung.mlx5t\n"
		    "mlx5trace snapshot core.4711 -o crashed.mlx5t",
	.options = { cli_output_options, cli_payload_options },
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
