/*
 * What the shim and the collector agree on. They meet in System V shared memory that is marked
 * for removal from the start: it takes no descriptor in the program, no room in /dev/shm and no
 * part of a file size limit, and nothing is left behind whoever is killed.
 */
#ifndef MT_CAPTURE_ABI_SHM_H
#define MT_CAPTURE_ABI_SHM_H

#include <pthread.h>

#include "base/arch.h"
#include "capture/abi/ring.h"

/* The segment's id and the nonce, as "ID:HEX". */
#define MT_SESSION_VARIABLE "MLX5TRACE_SESSION"
#define MT_SESSION_VERSION 2
#define MT_OFFERS_MAX 32
#define MT_DEVICES_MAX 255
#define MT_SIM_PREFIX "mlx5_sim"
#define MT_UNSEEN_FORMAT \
	"%s 0x%x was not seen as it ran: the program drives it directly, as DPDK and SPDK do, so at most its last entries are recorded"
#define MT_DEBUG_FILE_STEM "/mlx5trace-debug-"

enum mt_capture_source {
	MT_FROM_RINGS,
	MT_FROM_VERBS,
	MT_FROM_DEBUG_LOG,
};

struct mt_shm_header {
	uint64_t nonce;
	uint32_t version;
	uint32_t source; /* enum mt_capture_source */
	uint32_t entry_chunks; /* of each ring */
	bool lossless;
	bool monotonic_ticks; /* the cycle counter is not to be trusted, so ticks are nanoseconds */
	char debug_file[256];

	pthread_mutex_t alive; /* robust, and held by the collector */
	_Atomic bool closed;
	_Atomic uint32_t processes;
	_Atomic uint64_t unplaced; /* records of threads that got no ring */

	/* Empty rings, by segment id. The collector offers them, and threads claim them in turn. */
	_Atomic uint32_t offered, claimed;
	_Atomic bool exhausted; /* the last could not be made, so none is worth waiting for */
	_Atomic int32_t offers[MT_OFFERS_MAX];
};

struct mt_device_name {
	char name[64];
	char sysfs[448];
	char library[512]; /* the provider's path, once it is known */
};

/*
 * The value of a message that creates a CQ is 1 + its place among the poll counters, or 0.
 * That of one that creates a QP is the address of its doorbell record, or 0.
 */

static inline uint64_t mt_session_ticks(bool monotonic)
{
	return mt_unlikely(monotonic) ? mt_clock_ns(CLOCK_MONOTONIC) : mt_ticks();
}

/* The rank that a cluster's launcher put in an environment, or -1. */
static inline int32_t mt_job_rank_in(const char *(*variable)(const void *arg, const char *name),
				     const void *arg)
{
	/*
	 * The inner launcher's word counts. torchrun sets LOCAL_RANK too; a pod may set RANK alone.
	 */
	static const char *const names[] = { "RANK",	    "OMPI_COMM_WORLD_RANK", "PMI_RANK",
					     "PMIX_RANK",   "MV2_COMM_WORLD_RANK",  "RANK",
					     "SLURM_PROCID" };

	for (size_t i = !variable(arg, "LOCAL_RANK"); i < MT_COUNT(names); i++) {
		const char *text = variable(arg, names[i]);
		char *end;
		const long rank = text ? strtol(text, &end, 10) : -1;

		if (rank >= 0 && rank <= INT32_MAX && end != text && !*end)
			return (int32_t)rank;
	}
	return -1;
}

static inline const char *mt_own_variable(const void *unused, const char *name)
{
	(void)unused;
	return getenv(name);
}

static inline int32_t mt_job_rank(void)
{
	return mt_job_rank_in(mt_own_variable, NULL);
}

#endif
