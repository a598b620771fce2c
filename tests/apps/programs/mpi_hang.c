/*
 * mpi_hang ROUNDS: two ranks exchange so many messages. Each then prints "ready RANK PID" and stops
 * calling MPI, until it is killed.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char out[3000], in[sizeof(out)];
	const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (long round = 0; round < rounds; round++) {
		const int bytes = (int)(round * 37 % (round % 4 ? 150 : (long)sizeof(out)));

		MPI_Sendrecv(out, bytes, MPI_BYTE, !rank, 0, in, bytes, MPI_BYTE, !rank, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	printf("ready %d %d\n", rank, getpid());
	fflush(stdout);
	for (;;)
		pause();
}
