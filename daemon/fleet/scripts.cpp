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

const Scripts &scripts() {
    static const Scripts all{.heartbeat = RedisScript(std::string(prelude_lua) + heartbeat_lua),
                             .lease = RedisScript(std::string(prelude_lua) + record_lua + lease_lua),
                             .read = RedisScript(std::string(prelude_lua) + record_lua + read_lua),
                             .publish = RedisScript(publish_lua)};
    return all;
}

} // namespace penstock
