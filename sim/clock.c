#include "sim/clock.h"

#include <endian.h>
#include <stdatomic.h>

#include "sim/registers.h"
#include "sim/settings.h"

enum {
	INFO_SHIFT = 23,
	INFO_MASK_BITS = 41
};
/* A date in 2023. Without PTP, a NIC's real-time clock is not the host's either. */
#define REALTIME_START_NS (1700000000 * SIM_NS_PER_S)
#define INFO_REFRESH_NS (10 * SIM_NS_PER_S)

static uint64_t info_due_ns;
static int (*library_query)(struct ibv_context *context, struct ibv_values_ex *values);

/* A NIC's counter has an origin of its own, so a tool that takes it for host time is found out. */
static uint64_t sim_ticks(uint64_t time_ns)
{
	return time_ns + (UINT64_C(1) << 44) +
	       (uint64_t)(int64_t)((double)time_ns * sim_settings.clock_ppm / 1e6);
}

uint64_t sim_clock_stamp(uint64_t time_ns)
{
	const uint64_t wall_ns = sim_ticks(time_ns) + REALTIME_START_NS;

	if (sim_settings.clock != SIM_CLOCK_REALTIME)
		return sim_ticks(time_ns);
	return wall_ns / SIM_NS_PER_S << 32 | wall_ns % SIM_NS_PER_S;
}

/* Several threads may store, and the register must never run backwards. */
static void set_register(uint64_t now_ns)
{
	_Atomic uint64_t *reg = sim_registers_page(MLX5_IB_MMAP_CORE_CLOCK);
	uint64_t old = atomic_load(reg);

	while (be64toh(old) < sim_ticks(now_ns) &&
	       !atomic_compare_exchange_weak(reg, &old, htobe64(sim_ticks(now_ns))))
		;
}

/* The closest of a few readings, so that being preempted between two clocks does no harm. */
static void read_both_clocks(uint64_t *model_ns, uint64_t *wall_ns)
{
	uint64_t best_ns = SIM_NEVER;

	for (int i = 0; i < 4; i++) {
		uint64_t before_ns = sim_now_ns();
		struct timespec wall;
		uint64_t took_ns;

		clock_gettime(CLOCK_REALTIME, &wall);
		took_ns = sim_now_ns() - before_ns;
		if (took_ns >= best_ns)
			continue;
		best_ns = took_ns;
		*model_ns = before_ns + took_ns / 2;
		*wall_ns = (uint64_t)wall.tv_sec * SIM_NS_PER_S + (uint64_t)wall.tv_nsec;
	}
}

static void set_info(void)
{
	struct mlx5_ib_clock_info *info = sim_registers_page(MLX5_IB_MMAP_CLOCK_INFO);
	uint64_t model_ns = 0;
	uint64_t wall_ns = 0;

	read_both_clocks(&model_ns, &wall_ns);
	/* An odd `sign` makes mlx5dv_get_clock_info() read again. */
	__atomic_add_fetch(&info->sign, 1, __ATOMIC_SEQ_CST);
	info->nsec = wall_ns;
	info->cycles = sim_ticks(model_ns);
	info->mult = (uint32_t)((1U << INFO_SHIFT) / (1 + sim_settings.clock_ppm / 1e6));
	info->shift = INFO_SHIFT;
	info->mask = (UINT64_C(1) << INFO_MASK_BITS) - 1;
	info->overflow_period = info->mask / 4;
	__atomic_add_fetch(&info->sign, 1, __ATOMIC_SEQ_CST);
	info_due_ns = model_ns + INFO_REFRESH_NS;
}

void sim_clock_tick(uint64_t now_ns)
{
	set_register(now_ns);
	if (now_ns >= info_due_ns)
		set_info();
}

int sim_clock_start(void)
{
	int ret = sim_registers_create();

	if (ret)
		return ret;
	/* No context is open, and libmlx5 may have been unloaded since one was. */
	library_query = NULL;
	set_info();
	set_register(sim_now_ns());
	return 0;
}

static uint64_t spin_until(uint64_t time_ns)
{
	uint64_t now_ns;

	while ((now_ns = sim_now_ns()) < time_ns)
		;
	return now_ns;
}

/* libmlx5 reads a NIC's register three times over PCIe, and the middle one gives the value. */
static int query_fresh(struct ibv_context *context, struct ibv_values_ex *values)
{
	const uint64_t half_ns = sim_settings.clock_read_ns / 2;
	uint64_t now_ns = sim_now_ns();
	int ret;

	if (!sim_registers_page(MLX5_IB_MMAP_CORE_CLOCK) ||
	    sim_settings.clock == SIM_CLOCK_UNREADABLE)
		return library_query(context, values);
	if (half_ns)
		now_ns = spin_until(now_ns + half_ns);
	set_register(now_ns);
	ret = library_query(context, values);
	if (half_ns)
		spin_until(now_ns + half_ns);
	return ret;
}

void sim_clock_watch_queries(struct ibv_context *context)
{
	struct verbs_context *verbs = verbs_get_ctx_op(context, query_rt_values);

	if (!verbs)
		return;
	if (!library_query)
		library_query = verbs->query_rt_values;
	if (verbs->query_rt_values == library_query)
		verbs->query_rt_values = query_fresh;
}
