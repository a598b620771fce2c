#include "sim/settings.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GBPS_DEFAULT 100
#define GBPS_MIN 0.001
#define GBPS_MAX 1e6
#define NUMA_NODE_MAX 1023

struct sim_settings sim_settings;

void sim_log(const char *format, ...)
{
	char text[512];
	char line[sizeof(text) + 32];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	/*
	 * Unlike write(), a bare system call cannot cancel a thread that holds the device's lock.
	 */
	syscall(SYS_write, STDERR_FILENO, line,
		(size_t)snprintf(line, sizeof(line), "mlx5trace sim: %s\n", text));
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static int load_number(const char *name, double min, double max, double *number)
{
	const char *text = variable(name);
	locale_t plain;
	char *end;

	if (!text)
		return 0;
	/* The program may have chosen a locale with a decimal comma. */
	plain = newlocale(LC_ALL_MASK, "C", NULL);
	if (!plain)
		return -ENOMEM;
	*number = strtod_l(text, &end, plain);
	freelocale(plain);
	if (!*end && *number >= min && *number <= max)
		return 0;
	sim_log("%s=%s: give a number from %g to %g", name, text, min, max);
	return -EINVAL;
}

/* The position of a word among choices that are separated by '|', or -1. */
static int position_of(const char *text, size_t text_length, const char *choices)
{
	for (int position = 0; *choices; position++) {
		size_t length = strcspn(choices, "|");

		if (length == text_length && !memcmp(choices, text, length))
			return position;
		choices += length + (choices[length] == '|');
	}
	return -1;
}

/* The position of the variable's value; 0 when it is not set. */
static int load_choice(const char *name, const char *choices)
{
	const char *text = variable(name);
	int position = text ? position_of(text, strlen(text), choices) : 0;

	if (position >= 0)
		return position;
	sim_log("%s=%s: give one of %s", name, text, choices);
	return -EINVAL;
}

static int load_features(void)
{
	static const char name[] = "MLX5TRACE_SIM_FEATURES";
	static const char choices[] = "none|dc|ece|out-of-order|data-direct";
	const char *text = variable(name);
	int features = text ? 0 : SIM_DC;

	for (const char *word = text; word && *word;) {
		size_t length = strcspn(word, ",");
		int position = position_of(word, length, choices);

		if (position < 0) {
			sim_log("%s=%s: give some of %s, with commas between", name, text, choices);
			return -EINVAL;
		}
		features |= 1 << position >> 1;
		word += length + (word[length] == ',');
	}
	return features;
}

bool sim_settings_want_roce(void)
{
	const char *link = variable("MLX5TRACE_SIM_LINK");

	return link && !strcmp(link, "roce");
}

double sim_settings_want_gbps(void)
{
	const char *text = variable("MLX5TRACE_SIM_GBPS");
	const double gbps = text ? strtod(text, NULL) : 0;

	/* A wrong value is reported when the device is opened. */
	return gbps >= GBPS_MIN && gbps <= GBPS_MAX ? gbps : GBPS_DEFAULT;
}

int sim_settings_want_numa_node(void)
{
	const char *text = variable("MLX5TRACE_SIM_NUMA_NODE");
	const long node = text ? strtol(text, NULL, 10) : -1;

	return node >= 0 && node <= NUMA_NODE_MAX ? (int)node : -1;
}

int sim_settings_load(void)
{
	enum {
		BOTH,
		DMABUF,
		PEERMEM
	};
	int gpudirect = load_choice("MLX5TRACE_SIM_GPUDIRECT", "both|dmabuf|peermem|none");
	int abi = load_choice("MLX5TRACE_SIM_ABI", "ioctl|write");
	int link = load_choice("MLX5TRACE_SIM_LINK", "ib|roce");
	int clock = load_choice("MLX5TRACE_SIM_CLOCK", "cycles|realtime|none");
	int features = load_features();
	double latency_ns = 1000, clock_read_ns = 0, clock_ppm = 0, numa_node;
	double gbps = GBPS_DEFAULT;

	if (gpudirect < 0 || abi < 0 || link < 0 || clock < 0 || features < 0 ||
	    load_number("MLX5TRACE_SIM_NUMA_NODE", -1, NUMA_NODE_MAX, &numa_node) ||
	    load_number("MLX5TRACE_SIM_GBPS", GBPS_MIN, GBPS_MAX, &gbps) ||
	    load_number("MLX5TRACE_SIM_CLOCK_READ_NS", 0, 1e6, &clock_read_ns) ||
	    load_number("MLX5TRACE_SIM_CLOCK_PPM", -1000, 1000, &clock_ppm) ||
	    load_number("MLX5TRACE_SIM_LATENCY_NS", 0, 6e10, &latency_ns))
		return -EINVAL;
	sim_settings = (struct sim_settings){
		.gbps = gbps,
		.latency_ns = (uint64_t)latency_ns,
		.clock = (enum sim_clock_kind)clock,
		.clock_read_ns = (uint64_t)clock_read_ns,
		.clock_ppm = clock_ppm,
		.features = (unsigned int)features,
		.write_abi = abi == 1,
		.roce = link == 1,
		.dmabuf = gpudirect == BOTH || gpudirect == DMABUF,
		.peermem = gpudirect == BOTH || gpudirect == PEERMEM,
		.fabric_path = variable("MLX5TRACE_SIM_FABRIC"),
		.witness_path = variable("MLX5TRACE_SIM_WITNESS"),
	};
	return 0;
}
