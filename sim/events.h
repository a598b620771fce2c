/* Completion events and asynchronous events, each read by the program from a descriptor. */
#ifndef SIM_EVENTS_H
#define SIM_EVENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "sim/objects.h"

/* The firmware's numbers, by which a DEVX program subscribes. */
enum {
	SIM_EVENT_COMPLETION = 0x00,
	SIM_EVENT_CQ_ERROR = 0x04,
	SIM_EVENT_QP_FATAL = 0x05,
	SIM_EVENT_INVALID_REQUEST = 0x10,
	SIM_EVENT_ACCESS_ERROR = 0x11,
	SIM_EVENT_LAST_WQE = 0x13,
	SIM_EVENT_SRQ_LIMIT = 0x14,
};

int sim_channel_open(struct sim_context *context, struct sim_channel **channel);

/* The channel that the program knows by this descriptor. */
struct sim_channel *sim_channel_find(int fd);

/* The program is closing its descriptor. */
void sim_channel_abandon(struct sim_channel *channel);

/* An imported context has a descriptor of its own for its objects' asynchronous events. */
void sim_events_direct(struct sim_object *object, int fd);

/* Starts and stops watching a CQ that has a channel, or is DEVX's, for requests to be notified. */
void sim_events_watch(struct sim_cq *cq);
void sim_events_unwatch(struct sim_cq *cq);
void sim_events_forget(void);

/* Both return whether they sent anything. */
bool sim_events_notify(void);
bool sim_events_deliver_async(void);

/*
 * Takes back an object's unread events, and leaves in its counters those that the program has
 * read: libibverbs waits for as many acknowledgements when it destroys the object.
 */
void sim_events_withdraw(struct sim_object *object);

#endif
