/*
 * Prints as an MLX5_DEBUG libmlx5 does: a row for each fprintf(), on one stream that its threads
 * share and nobody flushes. Usage: record_printer PROCESSES THREADS COUNT [kill]
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 8

static FILE *stream;
static unsigned long count, mask;

static void row(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	fprintf(stream, "%08x %08x %08x %08x\n", a, b, c, d);
}

/* Signaled writes of 1 + n bytes on a QP of its own, each with its completion. */
static void *print_queue(void *argument)
{
	const uint32_t qpn = (uint32_t)(uintptr_t)argument;

	for (uint32_t n = 0; n < count; n++) {
		if (mask & 0x4) {
			fprintf(stream, "dump wqe at %p\n",
				(void *)(uintptr_t)(qpn << 20 | n % 64 * 64));
			row((n & 0xffff) << 8 | 0x08, qpn << 8 | 3, 8, 0);
			row(0, 0x1000, 0x77, 0);
			row(1 + n, 0x66, 0, 0x2000);
		}
		if (mask & 0x10) {
			fprintf(stream, "%s:%d: dump cqe for cqn 0x%x:\n", "mlx5_get_next_cqe", 564,
				qpn);
			row(0, 0, 0, 0);
			row(0, 0, 0, 0);
			row(0, 0, 0, 0);
			row(0, 1000 + n, 0x08000000 | qpn, (n & 0xffff) << 16);
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	const char *path = getenv("MLX5_DEBUG_FILE"), *mask_text = getenv("MLX5_DEBUG_MASK");
	pthread_t threads[THREADS_MAX];
	unsigned long process = 0;

	if (argc < 4 || !path || !mask_text)
		return 2;

	const unsigned long processes = strtoul(argv[1], NULL, 10);
	const unsigned long thread_count = strtoul(argv[2], NULL, 10) % (THREADS_MAX + 1);

	count = strtoul(argv[3], NULL, 10);
	mask = strtoul(mask_text, NULL, 0);
	for (unsigned long i = 1; i < processes && !process; i++)
		process = fork() ? 0 : i;
	stream = fopen(path, "aw+");
	if (!stream)
		return 1;
	for (unsigned long i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, print_queue, (void *)(0x100 + 16 * process + i));
	for (unsigned long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	while (wait(NULL) > 0)
		;
	if (argc > 4)
		raise(SIGKILL);
	return fclose(stream) != 0;
}
