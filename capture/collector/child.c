#include "capture/collector/child.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "capture/abi/sysfs.h"

#define STATUS_NOT_RUN 127

static _Noreturn void become_command(const struct mt_child *child, int gate, char *const *argv,
				     struct mt_child_options options)
{
	char go;

	if (options.ends_with_parent)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(gate, &go, 1) == 1) {
		sigaction(SIGCHLD, &child->old_sigchld, NULL);
		if (options.stdout_is_taken)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(argv[0], argv);

		const int code = errno;

		send(gate, &code, sizeof(code), MSG_NOSIGNAL);
	}
	_exit(STATUS_NOT_RUN);
}

struct mt_children mt_child_list_new(const struct mt_child *child)
{
	struct mt_children children = { 0 };
	char text[MT_CHILDREN_MAX * 8], *at = text;
	pid_t pid;

	mt_read_small(text, sizeof(text), "/proc/self/task/%d/children", (int)getpid());
	while (children.count < MT_CHILDREN_MAX && (pid = (pid_t)strtol(at, &at, 10)) > 0) {
		bool is_new = true;

		for (size_t i = 0; i < child->earlier.count; i++)
			is_new &= pid != child->earlier.pids[i];
		if (is_new)
			children.pids[children.count++] = pid;
	}
	return children;
}

int mt_child_fork(struct mt_child *child, char *const *argv, struct mt_child_options options,
		  struct mt_error *err)
{
	int ends[2];

	*child = (struct mt_child){ .gate = -1 };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return mt_fail_errno(err, "cannot start %s", argv[0]);
	child->earlier = mt_child_list_new(child);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* If it were ignored, the command's status would be thrown away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &child->old_sigchld);
	child->pid = fork();
	if (!child->pid) {
		close(ends[0]);
		become_command(child, ends[1], argv, options);
	}

	const int ret = child->pid < 0 ? mt_fail_errno(err, "cannot start %s", argv[0]) : 0;

	close(ends[1]);
	child->gate = ends[0];
	if (ret)
		mt_child_free(child);
	return ret;
}

int mt_child_release(struct mt_child *child, const char *name, struct mt_error *err)
{
	int code;

	send(child->gate, "", 1, MSG_NOSIGNAL);
	if (recv(child->gate, &code, sizeof(code), MSG_WAITALL) == sizeof(code))
		return mt_fail(err, code, "cannot run %s: %s", name, strerror(code));
	close(child->gate);
	child->gate = -1;
	return 0;
}

void mt_child_free(struct mt_child *child)
{
	if (child->gate >= 0) {
		close(child->gate);
		if (child->pid > 0)
			waitpid(child->pid, NULL, 0);
	}
	sigaction(SIGCHLD, &child->old_sigchld, NULL);
}

static bool find_program(const char *name, char path[PATH_MAX])
{
	const char *folders = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";

	mt_copy_text(path, PATH_MAX, name);
	if (strchr(name, '/'))
		return true;
	for (const char *at = folders;; at++) {
		const int length = (int)strcspn(at, ":");

		snprintf(path, PATH_MAX, "%.*s%s%s", length, at, length ? "/" : "", name);
		if (!access(path, X_OK))
			return true;
		at += length;
		if (!*at)
			return false;
	}
}

static const char *elf_obstacle(int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) live;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (header.e_phentsize != sizeof(live))
		return "is built for another kind of processor";
	for (size_t i = 0; i < header.e_phnum; i++)
		if (pread(fd, &live, sizeof(live), (off_t)(header.e_phoff + i * sizeof(live))) ==
			    sizeof(live) &&
		    live.p_type == PT_INTERP)
			return NULL;
	return "is statically linked";
}

const char *mt_program_obstacle(const char *name)
{
	char path[PATH_MAX];
	struct stat info;

	if (!find_program(name, path) || stat(path, &info) || !S_ISREG(info.st_mode))
		return NULL;
	if (info.st_mode & S_ISUID && info.st_uid != getuid())
		return "is set-user-ID";
	if (info.st_mode & S_ISGID && info.st_gid != getgid())
		return "is set-group-ID";
	if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";

	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;

	const char *obstacle = elf_obstacle(fd);

	close(fd);
	return obstacle;
}
