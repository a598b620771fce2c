/* A frame of `top`: as text, as a line of JSON, and as Prometheus's text format (docs/top.md). */
#ifndef MT_OUTPUT_TOP_PRINT_H
#define MT_OUTPUT_TOP_PRINT_H

#include "analyze/top/top.h"
#include "base/out.h"

/* Past this many, the further ranks share one series of each metric. */
#define MT_PROMETHEUS_RANKS_MAX 4096

/* All zero is output that is no terminal, which takes every row. */
struct mt_screen {
	uint32_t lines, columns;
};

void mt_top_print(struct mt_out *out, const struct mt_top_frame *frame, struct mt_screen screen);
void mt_top_print_json(struct mt_out *out, const struct mt_top_frame *frame);
void mt_top_print_prometheus(struct mt_out *out, const struct mt_top_frame *frame);

#endif
