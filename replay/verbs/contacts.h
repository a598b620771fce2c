/* How to reach the memory and the QPs of a layout's sides. */
#ifndef MT_REPLAY_VERBS_CONTACTS_H
#define MT_REPLAY_VERBS_CONTACTS_H

#include "replay/verbs/device.h"

/* It crosses the peer protocol as it is. */
struct mt_side_contact {
	struct mt_port_address port;
	uint64_t address, flag_address;
	uint32_t flag_rkey;
	uint32_t ece; /* the options that its QPs offer */
};

struct mt_contacts {
	struct mt_side_contact *sides;
	uint32_t **rkeys; /* by side, then by area */
	uint32_t *qpns; /* by end */
	size_t side_count;
};

/* Free it even on failure. */
int mt_contacts_init(struct mt_contacts *contacts, const struct mt_layout *layout,
		     struct mt_error *err);
void mt_contacts_free(struct mt_contacts *contacts);

#endif
