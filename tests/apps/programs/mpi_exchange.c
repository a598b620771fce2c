/*
 * mpi_exchange ROUNDS BYTES...: in each round, every rank sends a message of each size to the next
 * rank, and checks the one that it gets from the rank before. Rank 0 prints "ok" if all were right.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint8_t byte_of(int rank, long round, size_t at)
{
	return (uint8_t)((size_t)rank * 101 + (size_t)round * 13 + at * 7 + at / 251);
}

/* Returns how many bytes were wrong. */
static long exchange(int rank, int ranks, long rounds, size_t bytes)
{
	const int next = (rank + 1) % ranks, before = (rank + ranks - 1) % ranks;
	uint8_t *out = malloc(2 * bytes + 1);
	long wrong = 0;

	if (!out)
		return 1;

	uint8_t *in = out + bytes;

	for (long round = 0; round < rounds; round++) {
		for (size_t at = 0; at < bytes; at++)
			out[at] = byte_of(rank, round, at);
		MPI_Sendrecv(out, (int)bytes, MPI_BYTE, next, 0, in, (int)bytes, MPI_BYTE, before,
			     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (size_t at = 0; at < bytes; at++)
			wrong += in[at] != byte_of(before, round, at);
	}
	free(out);
	return wrong;
}

int main(int argc, char **argv)
{
	long wrong = 0, all_wrong = 0;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int i = 2; i < argc; i++)
		wrong += exchange(rank, ranks, strtol(argv[1], NULL, 0), strtoul(argv[i], NULL, 0));
	MPI_Allreduce(&wrong, &all_wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	if (!rank)
		puts(all_wrong ? "wrong data" : "ok");
	MPI_Finalize();
	return all_wrong != 0;
}
