/* Stores what a term captured in a message, if it is a value that its field can have. */
#ifndef MT_CAPTURE_LOG_FIELDS_H
#define MT_CAPTURE_LOG_FIELDS_H

#include "capture/log/message.h"

void mt_message_set(struct mt_message *message, enum mt_term_field field, uint64_t value,
		    bool doubtful);
void mt_message_set_text(struct mt_message *message, enum mt_term_field field,
			 struct mt_substring text);

static inline void mt_message_forget(struct mt_message *message, enum mt_term_field field)
{
	message->known &= ~(UINT64_C(1) << field);
}

/* A form's capture replaces what the field has. Returns whether it was stored. */
bool mt_message_capture(struct mt_message *message, enum mt_term_field field,
			const struct mt_capture *capture, bool of_form);

#endif
