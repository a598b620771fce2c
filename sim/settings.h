/* What the MLX5TRACE_SIM_* variables ask for, and the device's way to complain. */
#ifndef SIM_SETTINGS_H
#define SIM_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum sim_clock_kind {
	SIM_CLOCK_CYCLES,
	SIM_CLOCK_REALTIME, /* CQEs have seconds and nanoseconds */
	SIM_CLOCK_UNREADABLE, /* CQEs have cycles, but the register is not offered */
};

/* What only some NICs have. */
enum sim_feature {
	SIM_DC = 1 << 0,
	SIM_ECE = 1 << 1,
	SIM_OUT_OF_ORDER = 1 << 2,
	SIM_DATA_DIRECT = 1 << 3,
};

struct sim_settings {
	double gbps;
	uint64_t latency_ns; /* one way */
	enum sim_clock_kind clock;
	uint64_t clock_read_ns; /* how long a query of the clock takes */
	double clock_ppm; /* how much faster than its stated rate it runs */
	unsigned int features; /* enum sim_feature */
	bool write_abi; /* refuse ioctl, as kernels before 4.20 do */
	bool roce;
	bool dmabuf;
	bool peermem;
	const char *fabric_path; /* NULL for the user's own */
	const char *witness_path; /* NULL for none */
};

extern struct sim_settings sim_settings;

/* Returns -EINVAL, after saying which variable is wrong. */
int sim_settings_load(void);

/* The port's kind and rate, and the NUMA node, are needed before any device is opened. */
bool sim_settings_want_roce(void);
double sim_settings_want_gbps(void);
int sim_settings_want_numa_node(void);

/* A command can only return an errno, so what a driver would put in dmesg goes to stderr. */
void sim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
