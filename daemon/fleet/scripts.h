// The Lua that runs inside Redis. Each script's comment gives its keys, arguments and reply.
#pragma once

#include "daemon/fleet/redis.h"

namespace penstock {

const RedisScript &heartbeat_script();
const RedisScript &lease_script();
const RedisScript &read_script();
const RedisScript &publish_script();

} // namespace penstock
