/*
 * An estimate, while reading, of how far a peer's clock is from one's own. A receive completes at
 * about the time that its send does, so one matched message gives the offset to within a trip
 * across the network. decode/skew.h gives bounds that are certain, but only at an update.
 */
#ifndef MT_DECODE_PEER_CLOCK_H
#define MT_DECODE_PEER_CLOCK_H

#include "decode/pass.h"

/* An analysis for others to use. */
extern const struct mt_analysis_ops mt_peer_clock_analysis;

/* to's clock less from's, by the latest messages between their hosts. False if there were none. */
bool mt_peer_clock_offset(const struct mt_analysis *analysis, const struct mt_origin *from,
			  const struct mt_origin *to, int64_t *offset_ns);

/* Whether the input holds both ends of a connection from its start, with no entry lost. */
bool mt_peer_clock_counts_hold(const struct mt_analysis *analysis,
			       const struct mt_connection *connection);
/* How many messages have completed at this end whose receives the peer has not polled, if known. */
uint64_t mt_peer_clock_unpolled(const struct mt_analysis *analysis,
				const struct mt_connection *connection);

/* One end's count of the messages that took a receive, which a summary keeps. */
struct mt_message_count {
	uint64_t count;
	bool broken; /* it may no longer be of the same messages as the other end's */
	bool lossy; /* entries of its origin are missing */
};

struct mt_message_count mt_peer_clock_count(const struct mt_analysis *analysis,
					    const struct mt_connection *connection, bool received);
/* False when out of memory. */
bool mt_peer_clock_set_count(const struct mt_analysis *analysis,
			     const struct mt_connection *connection, bool received,
			     struct mt_message_count count);

#endif
