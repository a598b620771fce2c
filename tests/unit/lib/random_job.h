/*
 * Writes the traces of a job whose every step is chosen by chance, or by a fuzzer: busy and idle
 * QPs of each sort, in short blocks, with losses, errors, resets and stray entries among them.
 */
#ifndef MT_TESTS_RANDOM_JOB_H
#define MT_TESTS_RANDOM_JOB_H

#include "base/util.h"

#define RANDOM_JOB_FILES_MAX 3

struct random_job {
	/* If there are bytes, they make the choices, and the job ends with them. */
	const uint8_t *bytes;
	size_t size;
	uint64_t seed;
	uint32_t steps;
	uint32_t steps_per_fault; /* on average; 0 for none */
	bool is_plain; /* only connected QPs with recorded peers, and a clock that is sampled */

	/* The results. The caller closes the files. */
	int fds[RANDOM_JOB_FILES_MAX];
	uint32_t files;
	uint64_t duration_ns;
};

void random_job_write(struct random_job *job);

#endif
