/*
 * The flows of a capture, by their addresses and destination QP, and which two are one connection.
 * A packet names only the QP that it goes to, so a response does not say which flow it answers.
 */
#ifndef MT_CAPTURE_PCAP_PATHS_H
#define MT_CAPTURE_PCAP_PATHS_H

#include "base/error.h"
#include "capture/pcap/flow.h"
#include "trace/origin.h"

/* Past this many, the flow that has been quiet longest is forgotten. */
#define MT_FLOWS_MAX 65536
#define MT_PATHS_MAX MT_ORIGINS_MAX

/* From one address to another. */
struct mt_path {
	uint8_t source[16], destination[16];
	const struct mt_origin *origin; /* the caller's; starts NULL */
	TAILQ_HEAD(, mt_path_flow) loose; /* reliable flows that may still need their other half */
};

/* A flow, with its place among the others. */
struct mt_path_flow {
	struct mt_flow flow;
	struct mt_path *path;
	struct mt_path_flow *peer; /* the other direction, or NULL */
	TAILQ_ENTRY(mt_path_flow) by_use, by_path;
	uint32_t qpn;
	uint32_t proofs; /* of the pairing */
	uint32_t generation; /* how many connections the QP number had before */
	uint16_t udp_source_port;
	bool disconnected;
	bool is_loose;
};

struct mt_cm_request {
	const struct mt_path *path;
	struct mt_cm_message message;
};

struct mt_paths {
	struct mt_map by_address, routes;
	TAILQ_HEAD(, mt_path_flow) by_use;
	struct mt_cm_request cm_requests[1024]; /* by hash; a newcomer replaces what is there */
	struct mt_flow_counts counts;
	uint64_t guessed_pairs, forgotten_flows;
};

/* paths must be all zero. */
void mt_paths_init(struct mt_paths *paths);
/* Closes every message, and frees the flows. */
void mt_paths_end_flows(struct mt_paths *paths);
void mt_paths_free(struct mt_paths *paths);

/* Each of these makes what is not there yet. */
int mt_paths_get(struct mt_paths *paths, const uint8_t source[16], const uint8_t destination[16],
		 struct mt_path **path, struct mt_error *err);
int mt_paths_route(struct mt_paths *paths, struct mt_path *path, uint32_t qpn,
		   struct mt_path_flow **route, struct mt_error *err);

/* Call before the route's flow is given a request. */
void mt_route_prepare(struct mt_path_flow *route, const struct mt_packet *request);
/* The flow, among those of the opposite path, that a response or CNP on route is about; or NULL. */
struct mt_path_flow *mt_paths_answered(struct mt_paths *paths, struct mt_path_flow *route,
				       struct mt_path *opposite, const struct mt_packet *packet);
/* Learns a pair from the connection manager's exchange. */
int mt_paths_connect(struct mt_paths *paths, const struct mt_packet *packet, struct mt_error *err);
/* For the connection manager's request to disconnect. */
int mt_paths_disconnect(struct mt_paths *paths, const struct mt_packet *packet,
			struct mt_error *err);

#endif
