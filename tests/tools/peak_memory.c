/*
 * peak_memory FILE COMMAND...: runs a command, and writes its peak of resident memory to FILE, in
 * MiB. A process's peak includes its parent's memory at the fork, so a test cannot be that parent.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILED 127
#define BY_SIGNAL 128

int main(int argc, char **argv)
{
	const pid_t pid = argc > 2 ? fork() : -1;
	struct rusage usage;
	FILE *file;
	int status;

	if (!pid)
		execv(argv[2], argv + 2);
	if (pid <= 0 || wait4(pid, &status, 0, &usage) != pid)
		return FAILED;
	file = fopen(argv[1], "w");
	if (!file)
		return FAILED;
	fprintf(file, "%ld\n", usage.ru_maxrss >> 10);
	if (fclose(file))
		return FAILED;
	return WIFEXITED(status) ? WEXITSTATUS(status) : BY_SIGNAL + WTERMSIG(status);
}
