/* rdma_cm's objects: event channels, their identifiers and their events. One lock guards them. */
#ifndef SIM_CM_ID_H
#define SIM_CM_ID_H

#include "sim/cm_address.h"

/* The numbers of enum rdma_cm_event_type, which the kernel's headers do not export. */
enum sim_cm_event_type {
	SIM_CM_EVENT_ADDR_RESOLVED = 0,
	SIM_CM_EVENT_ADDR_ERROR = 1,
	SIM_CM_EVENT_ROUTE_RESOLVED = 2,
	SIM_CM_EVENT_CONNECT_REQUEST = 4,
	SIM_CM_EVENT_CONNECT_RESPONSE = 5,
	SIM_CM_EVENT_UNREACHABLE = 7,
	SIM_CM_EVENT_REJECTED = 8,
	SIM_CM_EVENT_ESTABLISHED = 9,
	SIM_CM_EVENT_DISCONNECTED = 10,
	SIM_CM_EVENT_TIMEWAIT_EXIT = 15,
};

/* From REQ_SENT on, the states of the InfiniBand CM. */
enum sim_cm_state {
	SIM_CM_IDLE,
	SIM_CM_BOUND,
	SIM_CM_LISTENING,
	SIM_CM_ADDR_RESOLVED,
	SIM_CM_ROUTE_RESOLVED,
	SIM_CM_CALLED, /* a listener's new socket, on which no request has arrived yet */
	SIM_CM_REQ_SENT,
	SIM_CM_REQ_RCVD,
	SIM_CM_REP_SENT,
	SIM_CM_REP_RCVD,
	SIM_CM_ESTABLISHED,
	SIM_CM_DREQ_SENT,
	SIM_CM_DREQ_RCVD,
	SIM_CM_TIMEWAIT,
	SIM_CM_ENDED,
};

struct sim_cm_event;

struct sim_cm_channel {
	struct sim_cm_channel *next;
	int fd; /* the program's, which is readable while there are events */
	int signal_fd; /* its other end */
	struct sim_cm_event *events;
};

/* What the two ends have agreed on for their QPs. */
struct sim_cm_terms {
	uint32_t peer_qpn;
	uint32_t send_psn;
	uint32_t receive_psn;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	uint8_t ack_timeout;
};

struct sim_cm_id {
	uint32_t handle;
	uint64_t user_handle; /* 0 for a request that is not accepted yet, which gets no events */
	struct sim_cm_channel *channel;
	struct sim_cm_id *listener; /* until the program has been told of the request */
	enum sim_cm_state state;
	uint16_t port_space;
	uint8_t qp_type; /* enum ibv_qp_type */
	uint8_t type_of_service;
	bool reuse_address;
	bool ipv6_only;
	bool on_device;
	int socket; /* holds the port, and carries the connection's messages; or -1 */
	uint64_t deadline_ns; /* 0 for none */
	uint32_t events_reported;
	union sim_cm_address source;
	union sim_cm_address destination;
	struct sim_cm_terms terms;
};

/* The thread cannot be cancelled while it has the lock. */
void sim_cm_lock(void);
void sim_cm_unlock(void);

/* The program's descriptor, or a negative errno. Freeing leaves that descriptor open. */
int sim_cm_channel_open(void);
struct sim_cm_channel *sim_cm_channel_find(int fd);
void sim_cm_channel_free(struct sim_cm_channel *channel);
bool sim_cm_in_use(void);

struct sim_cm_id *sim_cm_id_new(struct sim_cm_channel *channel);
struct sim_cm_id *sim_cm_id_find(uint32_t handle);
/* The first identifier from *handle on, which is moved past it. */
struct sim_cm_id *sim_cm_id_next(uint32_t *handle);
/* Its unread events go with it, as do a listener's requests that the program has not seen. */
void sim_cm_id_free(struct sim_cm_id *id);
void sim_cm_id_migrate(struct sim_cm_id *id, struct sim_cm_channel *channel);
/* Closes the socket, which the peer notices. */
void sim_cm_id_hang_up(struct sim_cm_id *id);

/* Fills in the event's handles. A connection request is raised on the new identifier. */
void sim_cm_event_raise(struct sim_cm_id *id, const struct rdma_ucm_event_resp *event);
void sim_cm_event_raise_plain(struct sim_cm_id *id, enum sim_cm_event_type type, int status);
bool sim_cm_event_take(struct sim_cm_channel *channel, struct rdma_ucm_event_resp *event);

/* In a child of fork, which has none of this. */
void sim_cm_forget(void);

#endif
