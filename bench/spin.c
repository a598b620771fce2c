/*
 * spin COUNT GAP_NS: how late a bare loop on the cycle counter is. The baseline of a timed replay.
 */
#include <stdio.h>

#include "base/arch.h"
#include "base/hist.h"
#include "base/units.h"
#include "replay/run/pacer.h"

int main(int argc, char **argv)
{
	struct mt_hist lateness_ns = { 0 };
	uint64_t count, gap_ns, start;
	double ticks_per_ns;

	if (argc != 3 || !mt_parse_u64(argv[1], &count) || !mt_parse_u64(argv[2], &gap_ns)) {
		fputs("usage: spin COUNT GAP_NS\n", stderr);
		return 2;
	}
	ticks_per_ns = mt_timer_calibrate().ticks_per_ns;
	start = mt_ticks();
	for (uint64_t i = 1; i <= count; i++) {
		const uint64_t due = start + (uint64_t)((double)(i * gap_ns) * ticks_per_ns);
		uint64_t now;

		while ((now = mt_ticks()) < due)
			continue;
		if (!mt_hist_add(&lateness_ns, (uint64_t)((double)(now - due) / ticks_per_ns)))
			return 2;
	}
	printf("{\"p50\": %llu, \"p90\": %llu, \"p99\": %llu}\n",
	       (unsigned long long)mt_hist_percentile(&lateness_ns, 50),
	       (unsigned long long)mt_hist_percentile(&lateness_ns, 90),
	       (unsigned long long)mt_hist_percentile(&lateness_ns, 99));
	mt_hist_free(&lateness_ns);
	return 0;
}
