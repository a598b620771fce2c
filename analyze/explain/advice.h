/* What each completion status says about where to look. */
#ifndef MT_ANALYZE_EXPLAIN_ADVICE_H
#define MT_ANALYZE_EXPLAIN_ADVICE_H

#include "analyze/explain/diagnosis.h"

/* An error can be the consequence of one that stands earlier here, at its peer. */
enum mt_depth {
	MT_AT_SOURCE,
	MT_TOLD_BY_PEER,
	MT_PEER_SILENT,
	MT_AFTERMATH
};

struct mt_advice {
	enum mt_suspect_end end;
	enum mt_depth depth;
	const char *why; /* that end */
};

/* Never NULL. */
const struct mt_advice *mt_advice_for(const struct mt_error_line_data *error);

#endif
