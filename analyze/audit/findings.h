/* The audit's findings: like cases folded together, and the doubtful ones dropped at the end. */
#ifndef MT_ANALYZE_AUDIT_FINDINGS_H
#define MT_ANALYZE_AUDIT_FINDINGS_H

#include "analyze/audit/audit.h"
#include "decode/request_ref.h"

/* How many failed requests keep a finding of their own. */
#define MT_FAULT_CAUSES_MAX 256

/* What must hold for a case to be true, strongest first. */
enum mt_audit_evidence {
	MT_SEEN, /* nothing: the device refused the request, or the records show all of it */
	MT_IF_NO_GAPS,
	MT_IF_ALL_SEEN, /* no gaps, and no filter */
	MT_EVIDENCE_COUNT,
};

struct mt_case {
	enum mt_finding_kind kind;
	enum mt_audit_evidence evidence;
	bool fault, remote;
	uint64_t likeness; /* cases of one kind fold together if this is equal */
	const struct mt_request_ref *request; /* may be NULL */
	bool explains; /* it is why that request failed or hung */
	/* Fills in the text and details. Called only for a case that will be shown. */
	void (*describe)(const void *arg, struct mt_finding *finding);
	const void *arg;
};

/* All zero is empty. */
struct mt_findings {
	MT_VEC(struct mt_folded *) folded;
	struct mt_map by_likeness, causes;
	uint32_t listed[2][MT_EVIDENCE_COUNT]; /* by whether they are faults */
	uint64_t unlisted[2][MT_EVIDENCE_COUNT];
	enum mt_audit_evidence accepted;
};

int mt_findings_add(struct mt_findings *findings, const struct mt_case *found,
		    struct mt_error *err);
/* Puts in result the cases whose evidence is as strong as accepted. */
int mt_findings_finish(struct mt_findings *findings, enum mt_audit_evidence accepted,
		       struct mt_audit_result *result, struct mt_error *err);
const struct mt_finding *mt_findings_cause(const struct mt_findings *findings, uint64_t sequence);
/* Overwrites to. False when out of memory; free the copy either way. */
bool mt_findings_copy(struct mt_findings *to, const struct mt_findings *from);
void mt_findings_free(struct mt_findings *findings);

/* Equal for objects that one process made by the same calls; or else, for the same fallback. */
uint64_t mt_site_likeness(const struct mt_origin *origin, const struct mt_site *site,
			  uint64_t fallback);

#endif
