#include "decode/request.h"

#include "decode/entry.h"

uint32_t mt_request_sges(const struct mt_request *request, struct mt_sge sges[MT_SGE_MAX])
{
	struct mt_entry entry;

	if (!request->posting || !request->work.sge_count)
		return 0;
	mt_entry_of_request(&entry, request);
	return mt_entry_sges(&entry, sges);
}

const char *mt_outcome_name(enum mt_outcome outcome)
{
	static const char *const names[] = { "pending",	    "completed", "covered",
					     "outstanding", "lost",	 "aborted" };

	return names[outcome];
}

const char *mt_clock_kind_name(enum mt_clock_kind clock)
{
	static const char *const names[] = { "none", "nic", "poll", "wire" };

	return names[clock];
}
