-- Notes that a host is alive, and counts the hosts. Follows prelude.lua.
--
-- Further key: the time of each host's last heartbeat.
-- Further fields, all optional:
--   leaves      true if the host is stopping
--   next_epoch  an epoch to begin, unless another host has already replaced the caller's
-- Reply: the epoch, the number of hosts, the time.
--
-- luacheck: read globals call now notify check_epoch epoch_key last_call_key SECOND JOINED
local HOST_TIMEOUT = 10 * SECOND
local hosts_key = KEYS[4]

local stored = redis.call('MGET', epoch_key, last_call_key, hosts_key)
local epoch = check_epoch(stored[1], stored[2])
local last_seen = stored[3] and cmsgpack.unpack(stored[3]) or {}
local others_must_look = not last_seen[call.host]

if call.next_epoch and (epoch == call.epoch or epoch == 0) then
    epoch, others_must_look = call.next_epoch, true
    redis.call('SET', epoch_key, string.format('%d', epoch))
end

last_seen[call.host] = now
if call.leaves then
    last_seen[call.host] = nil
    redis.call('DEL', last_call_key)
end

local hosts = 0
for host, seen in pairs(last_seen) do
    if math.abs(now - seen) > HOST_TIMEOUT then last_seen[host] = nil else hosts = hosts + 1 end
end
redis.call('SET', hosts_key, cmsgpack.pack(last_seen))
if others_must_look then notify(JOINED, '', 0) end
return {epoch, hosts, now}
