/* Call stacks, and the binaries that they lie in. */
#ifndef MT_CAPTURE_SHIM_SITE_H
#define MT_CAPTURE_SHIM_SITE_H

#include "trace/data.h"

/* The first stack loads the unwinder, which is best not left to a thread within the library. */
void shim_sites_prepare(void);
/* The stack from the caller of the verbs library outwards. Call it outside shim_enter(). */
void shim_site(struct mt_site *site, enum mt_event event);
/* The binary that holds an address. False if there is none. */
bool shim_module_of(uintptr_t address, struct mt_module_data *module);
/* After a fork, whose child must name its binaries again. */
void shim_sites_forget(void);

#endif
