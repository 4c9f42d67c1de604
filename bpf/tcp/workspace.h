// Each CPU's scratch memory. The verifier does not track values in map memory, which also keeps loops cheap.
#pragma once

#include "bpf/limits/charges.h"
#include "bpf/tcp/rewrite.h"
#include "penstock/relay.h"
#include "penstock/request_head.h"
#include "penstock/response_head.h"

// Where a packet that we have made or changed is sent.
enum direction { TO_CLIENT, TO_APP, TO_DAEMON };

// How far one of the app's packets takes its response.
struct progress {
    struct framing framing;
    __u32 from;      // app.next before it
    __u32 cursor;    // within the payload
    __u32 status;    // of a final head in it, or 0
    __u32 fields_at; // where that head's status line ends, within the payload
    enum phase phase_before;
    bool is_stray;         // it has bytes that belong to no response
    bool has_rate_headers; // `out` has its start and the stamp
    bool is_tls;           // it is the app's answer to a TLS opening, and is TLS itself
};

// What the steps of one packet hand on, beside the snapshot.
struct arrival {
    __u32 gathered;    // bytes of its head that came in earlier packets
    __u32 gathered_at; // in wire numbering
    __u32 head_bytes;  // in `in`, to be wiped
    union {
        __u64 has_report; // whether any of the following is set
        struct {
            enum unmetered unmetered; // to be counted, like the next
            enum rejection rejection;
            bool is_observed;  // it begins a request that the daemon is to count from a copy
            bool is_copied;    // it goes on with such a request
            bool wakes_daemon; // the flow was held, and no longer has to wait
        };
    };
    bool is_replayed, is_repeat;
    bool expected_daemon; // it was held on the belief that there is one
    bool has_news;        // an acknowledgement that the app has not had
};

struct workspace {
    struct packet packet;
    // The flow as it stood under its lock, laid out like a struct flow so that a new one can be inserted from here.
    struct {
        __u32 lock, tag;
        struct flow_record record;
    } entry;
    struct arrival arrival;
    struct request_head request_head;
    struct response_head response_head;
    struct progress progress;
    struct text in;
    struct draft out;
    struct normal_form form;
    struct settlement settlement;
    int route; // that `form` matches
    struct decision decision;
    struct sum_block block;

    // A further packet, made from a clone of the current one: see send_clone.
    struct packet clone;
    enum direction clone_direction;
};

// On Linux 6.1 a packet can interrupt the daemon's run on the same CPU, so each decider has its own.
MAP(local_workspaces, PERCPU_ARRAY, 0, DECIDERS, __u32, struct workspace);

INLINE struct workspace *workspace_of(__u32 decider) { return bpf_map_lookup_elem(&local_workspaces, &decider); }
INLINE struct flow_tracking *snapshot(struct workspace *w) { return &w->entry.record.tracking; }
