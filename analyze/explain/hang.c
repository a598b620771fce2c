/* The rank that a hang starts from, as analyze/blame/ finds it. */
#include "analyze/blame/blame.h"
#include "analyze/explain/internal.h"

/* Of the chain of who waits for whom. */
#define DETAILS_MAX 4

static const struct mt_blame_finding *stopping_rank(const struct mt_diagnosis *diagnosis)
{
	const struct mt_analysis *blame = diagnosis->analysis.arg;
	const struct mt_blame_result *result = blame ? mt_blame_result(blame) : NULL;
	const struct mt_blame_finding *first =
		result && result->finding_count ? result->findings[0] : NULL;

	return first && (first->kind == MT_BLAME_HUNG || first->kind == MT_BLAME_DIED) ? first :
											 NULL;
}

void mt_hang_tell_standstill(struct mt_diagnosis *diagnosis)
{
	const struct mt_analysis *blame = diagnosis->analysis.arg;
	const char *standstill = blame ? mt_blame_result(blame)->standstill.text : "";
	struct mt_diagnosis_result *result = &diagnosis->result;

	if (!standstill[0])
		return;
	if (result->verdict == MT_UNFINISHED) {
		mt_text_list_add(&result->facts, "%s", standstill);
		return;
	}
	result->verdict = MT_UNFINISHED;
	result->headline.text[0] = '\0';
	mt_text_append(&result->headline, "No error. %s", standstill);
	mt_text_list_add(&result->steps,
			 "See which call each rank is in, with 'gdb -p' or 'py-spy dump'. "
			 "'mlx5trace blame --json' says when each last moved.");
}

bool mt_hang_conclude(struct mt_diagnosis *diagnosis)
{
	const struct mt_blame_finding *finding = stopping_rank(diagnosis);
	struct mt_diagnosis_result *result = &diagnosis->result;

	if (!finding)
		return false;
	result->names_rank = true;
	result->verdict = MT_UNFINISHED;
	mt_text_append(&result->headline, "No error. %s", finding->text.text);
	for (uint32_t i = 0; i < MT_MIN(finding->details.count, DETAILS_MAX); i++)
		mt_text_list_add(&result->facts, "%s", finding->details.items[i].text);
	for (size_t i = 0; i < result->audit->finding_count; i++) {
		const struct mt_finding *cause = result->audit->findings[i];

		if (cause->kind != MT_NO_RECEIVE && cause->kind != MT_UNSIGNALED_FULL)
			continue;
		if (!cause->fault)
			mt_text_list_add(&result->facts, "%s", cause->text.text);
		mt_text_list_add(&result->steps, "%s", cause->advice);
		break;
	}
	if (finding->kind == MT_BLAME_HUNG)
		mt_text_list_add(
			&result->steps,
			"See what the threads of pid %u are doing, with 'gdb -p' or 'py-spy dump'. "
			"'mlx5trace blame' has the whole chain of who waits for whom.",
			finding->origin->pid);
	else
		mt_text_list_add(&result->steps,
				 "Look at the output of pid %u, and at its host's kernel log.",
				 finding->origin->pid);
	return true;
}

const char *mt_hang_next_step(const struct mt_diagnosis *diagnosis)
{
	const struct mt_join *join = diagnosis->analysis.join;
	bool missing = !mt_join_connection_count(join);

	for (size_t i = 0; i < mt_join_connection_count(join); i++)
		missing |= !mt_join_connection(join, i)->peer &&
			   !mt_join_connection(join, i)->datagram;
	if (missing)
		return "Look at the peers of these QPs, and give their traces too.";
	return diagnosis->analysis.filter ?
		       "Their peers are in the input: without the filters, they are looked at too." :
		       "Their peers are in the input: 'mlx5trace blame' says how long each has waited.";
}
