/* The device's 1 GHz clock, and the two pages through which libmlx5 reads it. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include <infiniband/verbs.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define SIM_NS_PER_S UINT64_C(1000000000)
#define SIM_CLOCK_KHZ 1000000
#define SIM_NEVER UINT64_MAX

/* The link model's time, which all processes share. */
static inline uint64_t sim_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SIM_NS_PER_S + (uint64_t)now.tv_nsec;
}

/* What a CQE that is written at that time has as its timestamp. */
uint64_t sim_clock_stamp(uint64_t time_ns);

static inline uint64_t sim_later(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns > b_ns ? a_ns : b_ns;
}

int sim_clock_start(void);
void sim_clock_tick(uint64_t now_ns);

/* Memory cannot tick as it is read, so bring the register up to date in each query of a context. */
void sim_clock_watch_queries(struct ibv_context *context);

#endif
