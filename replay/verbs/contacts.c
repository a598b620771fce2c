#include "replay/verbs/contacts.h"

int mt_contacts_init(struct mt_contacts *contacts, const struct mt_layout *layout,
		     struct mt_error *err)
{
	*contacts = (struct mt_contacts){
		.sides = calloc(layout->sides.count + 1, sizeof(*contacts->sides)),
		.rkeys = calloc(layout->sides.count + 1, sizeof(*contacts->rkeys)),
		.qpns = calloc(layout->ends.count + 1, sizeof(*contacts->qpns)),
	};
	if (!contacts->sides || !contacts->rkeys || !contacts->qpns)
		return mt_fail_memory(err);
	for (size_t i = 0; i < layout->sides.count; i++) {
		size_t capacity = 0;

		if (!mt_grow(&contacts->rkeys[contacts->side_count++], &capacity,
			     layout->sides.items[i].areas, sizeof(uint32_t)))
			return mt_fail_memory(err);
	}
	return 0;
}

void mt_contacts_free(struct mt_contacts *contacts)
{
	for (size_t i = 0; i < contacts->side_count; i++)
		free(contacts->rkeys[i]);
	free(contacts->sides);
	free(contacts->rkeys);
	free(contacts->qpns);
	*contacts = (struct mt_contacts){ 0 };
}
