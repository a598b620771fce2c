/* A trace that a command writes to -o, from records that it has read. */
#ifndef MT_CLI_TRACE_OUT_H
#define MT_CLI_TRACE_OUT_H

#include "cli/output.h"
#include "trace/writer.h"

/* --keep-payload. */
extern const struct cli_option cli_payload_options[];

struct cli_trace_out {
	struct mt_outfile file;
	struct mt_writer *writer;
	bool sets_clock; /* the options give its rate or its format */
	MT_VEC(bool) rated; /* by origin: --clock-khz has been written */
};

/* After a failure there is nothing to free. */
int cli_trace_out_open(struct cli_trace_out *out, const struct mt_inputs *inputs,
		       struct mt_error *err);
/* What the user said about the clock goes into the trace, so that no reader needs it again. */
int cli_trace_out_add(struct cli_trace_out *out, const struct mt_record *record,
		      struct mt_error *err);
/* The caller finishes the writer, and commits or discards the file. */
void cli_trace_out_free(struct cli_trace_out *out);

#endif
