// The Lua that runs inside Redis, embedded from lua/ at build time.
#include "daemon/fleet/scripts.h"

#pragma clang diagnostic ignored "-Wc23-extensions"

namespace penstock {
namespace {

constexpr char prelude_lua[] = {
#embed "lua/prelude.lua"
    , 0};
constexpr char record_lua[] = {
#embed "lua/record.lua"
    , 0};
constexpr char heartbeat_lua[] = {
#embed "lua/heartbeat.lua"
    , 0};
constexpr char lease_lua[] = {
#embed "lua/lease.lua"
    , 0};
constexpr char read_lua[] = {
#embed "lua/read.lua"
    , 0};
constexpr char publish_lua[] = {
#embed "lua/publish.lua"
    , 0};

} // namespace

const RedisScript &heartbeat_script() {
    static const RedisScript script(std::string(prelude_lua) + heartbeat_lua);
    return script;
}

const RedisScript &lease_script() {
    static const RedisScript script(std::string(prelude_lua) + record_lua + lease_lua);
    return script;
}

const RedisScript &read_script() {
    static const RedisScript script(std::string(prelude_lua) + record_lua + read_lua);
    return script;
}

const RedisScript &publish_script() {
    static const RedisScript script(publish_lua);
    return script;
}

} // namespace penstock
