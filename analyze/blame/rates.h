/* The rate at which each connection moved its data while its NIC had something to move. */
#ifndef MT_ANALYZE_BLAME_RATES_H
#define MT_ANALYZE_BLAME_RATES_H

#include "analyze/stats/busy.h"
#include "analyze/waits/wait.h"
#include "decode/pass.h"

#define MT_RATE_SAMPLES 31
/* Messages are compared with others of their band: under 32 KiB, under 256 KiB, and the rest. */
#define MT_RATE_BANDS 3

/* One connection's writes and sends, or its reads, in one band. */
struct mt_rate {
	const struct mt_connection *connection;
	bool reads;
	uint8_t band;
	uint64_t runs; /* the covered runs that were measured */
	uint64_t first_runs; /* that found the link idle, and so include a round trip */
	uint64_t polled_runs; /* whose end is known only from the poll */
	double measured_bytes, busy_ns;
	float gbps[MT_RATE_SAMPLES]; /* a fair sample of the runs */
};

struct mt_busy_time {
	struct mt_busy spans;
	double bytes, sum_ns;
};

struct mt_measured_run {
	struct mt_rate *rate;
	double bytes, added_ns; /* to its lane's busy time */
	bool polled;
};

/* One direction of a NIC's link, as one process uses it. */
struct mt_lane {
	uint64_t pending; /* requests with data */
	MT_VEC(struct mt_measured_run) period; /* since it was last idle */
	struct mt_busy busy;
};

struct mt_nic_rates {
	struct mt_lane lanes[2]; /* what it sends, and what it reads */
	struct mt_busy_time inbound; /* what all its peers send to it */
};

/* All zero is empty. */
struct mt_rates {
	MT_VEC(struct mt_rate *) all;
	/* By connection, band and reads: one of all, or NULL. */
	MT_VEC(struct mt_rate *) by_key;
	MT_VEC(struct mt_nic_rates *) nics; /* by origin; NULL where there is none */
};

/* For each queue: the requests with data among those that its next completion will cover. */
struct mt_queue_run {
	uint64_t bytes, last_bytes;
	uint32_t requests;
	int64_t first_post_ns, previous_post_ns, last_post_ns;
	bool reads;
	bool untimed; /* a peer had no receive posted, or a post's time is not known */
};

/* For sends with a time. Both are false when out of memory. */
bool mt_rates_posted(struct mt_rates *rates, const struct mt_request *request);
bool mt_rates_retired(struct mt_rates *rates, const struct mt_analysis *waits,
		      const struct mt_request *request, struct mt_queue_run *run);
void mt_rates_free(struct mt_rates *rates);

static inline uint8_t mt_rate_band(uint64_t message_bytes)
{
	return (message_bytes >= 32 << 10) + (message_bytes >= 256 << 10);
}

/* NULL if there is none. */
struct mt_rate *mt_rates_find(const struct mt_rates *rates, const struct mt_connection *connection,
			      bool reads, uint8_t band);
/* These two are NULL or false when out of memory. */
struct mt_rate *mt_rates_add(struct mt_rates *rates, const struct mt_rate *like);
bool mt_rates_set_inbound(struct mt_rates *rates, const struct mt_origin *origin, double bytes,
			  double sum_ns);

/* NULL if it has moved no data. */
const struct mt_nic_rates *mt_rates_of(const struct mt_rates *rates,
				       const struct mt_origin *origin);
/* What the runs usually reached. A few that waited for something else do not lower it. */
double mt_rate_gbps(const struct mt_rate *rate);

#endif
