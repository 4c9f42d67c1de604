// Each CPU's scratch memory. The BPF stack has only 512 bytes, so what a packet needs is kept in a per-CPU map. The
// verifier does not track values in map memory, which also keeps loops cheap for it to check.
#pragma once

#include "bpf/limits/charges.h"
#include "bpf/tcp/rewrite.h"
#include "penstock/relay.h"
#include "penstock/request_head.h"
#include "penstock/response_head.h"

// Where a packet that we have made or changed is sent.
enum direction { TO_CLIENT, TO_APP, TO_DAEMON };

// What scanning one of the app's segments has found. See http/response_scan.h.
struct response_scan {
    struct framing framing; // the response's state at `cursor`
    __u32 from;             // the flow's app.next when the scan began
    __u32 cursor;           // how much of the payload has been scanned
    __u32 status;           // of the final response head in the segment, or 0 if it has none
    __u32 fields_at;        // where that head's status line ends, within the payload
    enum phase phase_before;
    bool has_stray_bytes;  // some bytes belong to no response
    bool has_rate_headers; // w->out holds the payload's start, followed by the rate headers
    bool is_tls;           // the segment begins a TLS record; set only in FLOW_AWAITING_TLS
};

// What the functions that handle one packet tell each other. It is cleared for each packet.
struct packet_context {
    __u32 buffered_length; // how much of the request head came in earlier segments
    __u32 buffered_at;     // where those begin, in the client's numbering
    __u32 bytes_to_wipe;   // how much of w->in may hold a token
    union {
        __u64 has_report; // nonzero if any of the following is set, for report_packet
        struct {
            enum unmetered unmetered; // count an unmetered request for this reason
            enum rejection rejection; // count a rejection for this reason
            bool is_observed;         // it begins a request that the daemon is to count from a copy
            bool is_copied;           // it continues such a request
            bool wakes_daemon;        // the daemon was waiting for this packet to act on a held flow
        };
    };
    bool is_replayed, is_retransmission;
    bool expected_daemon; // the flow was already waiting for the daemon
    bool has_new_ack;     // it acknowledges more than the app has been told
};

struct workspace {
    struct packet packet;
    // A copy of the flow, taken under its lock. It is laid out like a struct flow, so that a new flow can be built here
    // and inserted.
    struct {
        __u32 lock, tag;
        struct flow_record record;
    } snapshot;
    struct packet_context context;
    struct request_head request_head;
    struct response_head response_head;
    struct response_scan scan;
    struct text in;               // bytes read from the payload
    struct packet_buffer out;     // a payload to be written
    struct normal_form form;      // the request's method and path, as routes are matched against them
    struct settlement settlement; // see settle_later
    int route;                    // the index of the route that `form` matches
    struct decision decision;
    struct sum_block block;

    // The headers and destination of an extra packet. See send_clone.
    struct packet clone;
    enum direction clone_direction;
};

// On Linux 6.1 a packet can interrupt the daemon's command on the same CPU, so each decider has a workspace of its own.
MAP(local_workspaces, PERCPU_ARRAY, 0, DECIDERS, __u32, struct workspace);

INLINE struct workspace *workspace_of(__u32 decider) { return bpf_map_lookup_elem(&local_workspaces, &decider); }
INLINE struct flow_tracking *snapshot(struct workspace *w) { return &w->snapshot.record.tracking; }
