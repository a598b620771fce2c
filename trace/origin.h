/* Where records come from: one device, as one process saw it in one run. */
#ifndef MT_TRACE_ORIGIN_H
#define MT_TRACE_ORIGIN_H

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

#define MT_ORIGINS_MAX 65536
#define MT_NO_RANK (-1)

/* Stored in traces, as are the flags. */
enum mt_method {
	MT_BY_LOG, /* a text log, read after the fact */
	MT_BY_DEBUG_LOG, /* MLX5_DEBUG text, caught by the shim */
	MT_BY_RINGS, /* the shim, from queues or verbs calls */
	MT_BY_PCAP,
	MT_METHOD_COUNT,
};

enum mt_origin_flag {
	MT_SIMULATED = 1 << 0, /* the software device: its timings are not a NIC's */
	MT_UPTIME = 1 << 1, /* host times count from the host's boot, as in dmesg */
	MT_REPLAYED = 1 << 2, /* the traffic is a replay's */
	MT_SNAPSHOT = 1 << 3, /* only what its rings held at one moment, with no times */
};

struct mt_origin {
	char host[72]; /* empty if unknown */
	char device[72]; /* empty if unknown, and for records about the process itself */
	uint64_t instance; /* tells apart processes that have the same host and pid */
	uint32_t pid; /* 0 if unknown */
	uint32_t run; /* from 1; more than one only in a log that was appended to */
	int32_t rank;
	uint16_t flags;
	uint16_t method;

	/* Set by mt_origins_intern(). Both are dense, from 0. */
	uint32_t index;
	uint32_t process; /* shared by origins of the same host, pid, instance and run */

	/* Of a log or capture that is one of several inputs, or NULL. Not stored. */
	const char *file;
};

/* Keeps one copy of each origin, so that they compare by address. All zero is empty. */
struct mt_origins {
	MT_VEC(struct mt_origin *) all; /* by index */
	struct mt_map by_content, by_process;
};

int mt_origins_intern(struct mt_origins *origins, const struct mt_origin *like,
		      const struct mt_origin **origin, struct mt_error *err);
void mt_origins_free(struct mt_origins *origins);

const char *mt_method_name(enum mt_method method);

struct mt_origin_label {
	char text[224];
};

/* As "node3 rank 2 pid 4711 mlx5_0", with what is known; may be empty. It is input text. */
struct mt_origin_label mt_origin_label(const struct mt_origin *origin);

/* Of packets: the address that they go to, which their origin has in place of a device; or "". */
static inline const char *mt_origin_destination(const struct mt_origin *origin)
{
	return origin->method == MT_BY_PCAP && !strncmp(origin->device, "to ", 3) ?
		       origin->device + 3 :
		       "";
}

#endif
