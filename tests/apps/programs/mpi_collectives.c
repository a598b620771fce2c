/*
 * Open MPI's own collectives: mpi_collectives allreduce|alltoall|allgather [NAME=NUMBER...].
 * planted.h has the arguments. A step is two calls, and a stall or a hang comes between them.
 */
#include <mpi.h>

#include "../../programs/lib/planted.h"

static void call(const char *name, const int *in, int *out, int count, int ranks)
{
	if (!strcmp(name, "alltoall"))
		MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
	else if (!strcmp(name, "allgather"))
		MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
	else
		MPI_Allreduce(in, out, count * ranks, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void progress(void)
{
	int message;

	MPI_Recv(&message, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	struct planted job;
	int rank, ranks, count, *buffers;
	double start_ms;

	if (argc < 2)
		return 2;
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	job = planted_parse(rank, argc - 2, argv + 2);
	count = (int)(job.bytes / (long)sizeof(int));
	buffers = calloc(2 * (size_t)ranks, (size_t)job.bytes);
	if (!buffers)
		return MPI_Abort(MPI_COMM_WORLD, 1);
	/* The first call connects the ranks. */
	call(argv[1], buffers, buffers + (size_t)count * ranks, count, ranks);
	start_ms = planted_now_ms();
	for (long step = 0; step < job.steps; step++) {
		planted_before_step(&job, step);
		call(argv[1], buffers, buffers + (size_t)count * ranks, count, ranks);
		planted_within_step(&job, step, progress);
		call(argv[1], buffers, buffers + (size_t)count * ranks, count, ranks);
	}
	planted_report(&job, start_ms);
	free(buffers);
	return MPI_Finalize();
}
