// Where a connection's responses stand.
#pragma once

#include "penstock/portable.h"

SHARED_BEGIN

enum phase : __u8 {
    PHASE_IDLE,     // no response is due
    PHASE_HEAD,     // a final response head is
    PHASE_COUNTED,  // framing.left bytes of body are
    PHASE_CHUNKED,  // framing.chunk says what is
    PHASE_TO_CLOSE, // the body ends with the connection
    PHASE_BROKEN,   // the app's framing made no sense: its bytes pass, and no further request does
    PHASE_OPAQUE,   // not HTTP, or not followed: everything passes
};

enum chunk_part : __u8 {
    CHUNK_SIZE_START,
    CHUNK_SIZE,
    CHUNK_EXTENSION,
    CHUNK_SIZE_LF,
    CHUNK_DATA,
    CHUNK_DATA_CR,
    CHUNK_DATA_LF,
    CHUNK_TRAILER_START,
    CHUNK_TRAILER,
    CHUNK_TRAILER_LF,
    CHUNK_LAST_LF,
};

struct framing {
    __u64 left;
    enum phase phase;
    enum chunk_part chunk;
    bool head_only;     // the request was HEAD
    bool wants_upgrade; // the request lets a 101 end HTTP
};

SHARED_END
