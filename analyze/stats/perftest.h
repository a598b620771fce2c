/* The perftest command that comes nearest to uniform traffic. */
#ifndef MT_ANALYZE_STATS_PERFTEST_H
#define MT_ANALYZE_STATS_PERFTEST_H

#include "analyze/stats/summary.h"

struct mt_perftest {
	char text[200]; /* empty unless 95% of the requests have one opcode and one length */
};

struct mt_perftest mt_nearest_perftest(const struct mt_summary *summary);

#endif
