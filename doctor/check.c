/* Adding a check and its facts to a checkup. */
#include "doctor/checkup.h"

struct mt_check *mt_check_add(struct mt_checkup *checkup, const char *id, const char *subject)
{
	struct mt_check *check = mt_vec_push(&checkup->checks);

	if (!check) {
		checkup->out_of_memory = true;
		check = &checkup->spare;
	}
	*check = (struct mt_check){ .section = checkup->section, .id = id };
	mt_copy_text(check->subject, sizeof(check->subject), subject ? subject : "");
	return check;
}

static void add_fact(struct mt_check *check, const struct mt_check_fact *fact)
{
	if (check->fact_count < MT_CHECK_FACTS_MAX)
		check->facts[check->fact_count++] = *fact;
}

void mt_check_text(struct mt_check *check, const char *name, const char *text)
{
	struct mt_check_fact fact = { .name = name, .type = MT_FACT_TEXT };

	mt_copy_text(fact.text, sizeof(fact.text), text);
	add_fact(check, &fact);
}

void mt_check_number(struct mt_check *check, const char *name, uint64_t number)
{
	add_fact(check, &(struct mt_check_fact){ name, MT_FACT_NUMBER, number, "" });
}

void mt_check_flag(struct mt_check *check, const char *name, bool flag)
{
	add_fact(check, &(struct mt_check_fact){ name, MT_FACT_FLAG, flag, "" });
}
