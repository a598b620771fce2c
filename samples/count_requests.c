/*
 * Counts the requests of any input, and names those that failed.
 *
 *	cc count_requests.c $(pkg-config --cflags --libs mlx5trace) -o count_requests
 */
#include <inttypes.h>
#include <mlx5trace.h>
#include <stdio.h>
#include <string.h>

struct totals {
	uint64_t requests, bytes;
};

static int count(const struct mlx5trace_row *row, void *arg)
{
	struct totals *totals = arg;
	char opcode[32], status[32];
	uint64_t length, qpn;

	totals->requests++;
	if (!mlx5trace_get_u64(row, "length", &length))
		totals->bytes += length;
	if (!mlx5trace_get_text(row, "status", status, sizeof(status)) &&
	    strcmp(status, "SUCCESS") != 0 && !mlx5trace_get_u64(row, "qpn", &qpn)) {
		mlx5trace_get_text(row, "opcode", opcode, sizeof(opcode));
		printf("%s on QP 0x%" PRIx64 " failed: %s\n", opcode, qpn, status);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct mlx5trace_input *input = NULL;
	struct mlx5trace_error error;
	struct totals totals = { 0, 0 };

	if (argc < 2) {
		fprintf(stderr, "usage: %s INPUT...\n", argv[0]);
		return 2;
	}
	if (mlx5trace_open((const char *const *)argv + 1, (size_t)argc - 1, &input, &error) ||
	    mlx5trace_for_each(input, MLX5TRACE_REQUESTS, count, &totals, &error)) {
		fprintf(stderr, "%s\n", error.text);
		mlx5trace_close(input);
		return 2;
	}
	printf("%" PRIu64 " requests, %" PRIu64 " bytes%s\n", totals.requests, totals.bytes,
	       mlx5trace_losses(input) ? ", and some are missing" : "");
	mlx5trace_close(input);
	return 0;
}
