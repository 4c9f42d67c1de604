// How far a connection has got in its current HTTP response.
#pragma once

#include "penstock/portable.h"

SHARED_BEGIN

enum phase : __u8 {
    PHASE_IDLE,     // no response is due
    PHASE_HEAD,     // a final response head comes next
    PHASE_COUNTED,  // framing.left bytes of body remain
    PHASE_CHUNKED,  // in a chunked body, at the part that framing.chunk names
    PHASE_TO_CLOSE, // the body ends with the connection
    PHASE_BROKEN,   // the app's framing is invalid: its bytes pass, but no further request does
    PHASE_OPAQUE,   // not HTTP, or no longer read: everything passes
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
