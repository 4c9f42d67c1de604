-- The start of every script about balances and hosts.
--
-- A script's one argument is a MessagePack map. These fields are always there:
--   host           the caller's name
--   supplied_time  a simulation's clock in Unix microseconds, or 0 for Redis's own
--   epoch          the epoch that the caller is in (redis_store.h explains epochs)
--   call_number    rises with each call of that host
--   last_answered  the number of the last call whose answer the host has read
--
-- luacheck: ignore 211 311 (each script uses only some of these names)
local call = cmsgpack.unpack(ARGV[1])
local notices_key, epoch_key, last_call_key = KEYS[1], KEYS[2], KEYS[3]

local SECOND = 1e6
local FREED, RECALLED, REFILLED, JOINED = 1, 2, 3, 4
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil

local now = call.supplied_time
if now == 0 then
    local time = redis.call('TIME')
    now = time[1] * SECOND + time[2]
end

local function notify(kind, key, tokens)
    redis.call('XADD', notices_key, 'MAXLEN', '~', 10000, '*',
               'kind', kind, 'host', call.host, 'key', key, 'tokens', tokens)
end

-- Returns the current epoch, or 0 if there is none. If Redis does not remember a call that it answered, then it has
-- lost writes, as a promoted replica can have. That ends the epoch, so that every host restores its balances.
local function check_epoch(stored_epoch, stored_last_call)
    local epoch, last_call = tonumber(stored_epoch) or 0, tonumber(stored_last_call) or 0
    if epoch == call.epoch and last_call < call.last_answered then
        redis.call('DEL', epoch_key)
        epoch = 0
    end
    redis.call('SET', last_call_key, string.format('%d', max(last_call, call.call_number)), 'EX', 86400)
    return epoch
end
