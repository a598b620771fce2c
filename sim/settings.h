/* What the MLX5TRACE_SIM_* variables ask for, and the device's way to complain. */
#ifndef SIM_SETTINGS_H
#define SIM_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

struct sim_settings {
	double gbps;
	uint64_t latency_ns; /* one way */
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

/* The port's kind is needed before any device is opened. */
bool sim_settings_want_roce(void);

/* A command can only return an errno, so what a driver would put in dmesg goes to stderr. */
void sim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
