/* Objects that a program makes through DEVX. Each command is rewritten as the verbs command. */
#ifndef MT_CAPTURE_SHIM_DEVX_H
#define MT_CAPTURE_SHIM_DEVX_H

#include "capture/shim/object.h"

/* For a creation that has succeeded. It stays a SHIM_DEVX_OBJECT if it has no record. */
void shim_devx_as_creation(const struct shim_context *context, struct shim_command *command);
/* Adds to a new object what the verbs command cannot say. */
void shim_devx_complete(struct shim_object *object, const struct shim_command *command);
/* Reports a new queue as not seen if its rings cannot be read. Call it after its record. */
void shim_devx_tell_unreadable(struct shim_object *object, const struct shim_command *command);
/* For a change or a destruction. It stays a SHIM_DEVX_OBJECT if it is of nothing recorded. */
void shim_devx_as_change(const struct shim_context *context, struct shim_command *command);

#endif
