#include "decode/request.h"

#include "decode/entry.h"

uint32_t mt_request_sges(const struct mt_request *request, struct mt_sge sges[MT_SGE_MAX])
{
	struct mt_entry entry;

	if (!request->posting || !request->work.sge_count)
		return 0;
	if (request->pointers_at == MT_NO_SEGMENT) {
		mt_entry_of_request(&entry, request);
		return mt_entry_sges(&entry, sges);
	}
	for (uint32_t i = 0; i < request->work.sge_count; i++)
		sges[i] = mt_wqe_sge_at(request->posting->data, &request->work,
					request->pointers_at, i);
	return request->work.sge_count;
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

int64_t mt_request_service_ns(const struct mt_request *request)
{
	const struct mt_covered_run *run = request->covered;

	if (!run || run->service_ns == MT_NO_TIME || run->posting_ns > run->service_ns / 2)
		return MT_NO_TIME;
	if (!run->bytes)
		return run->service_ns / run->requests;
	if (mt_request_bytes(request) == run->bytes)
		return run->service_ns;
	return (int64_t)((double)run->service_ns * (double)mt_request_bytes(request) /
			 (double)run->bytes);
}
