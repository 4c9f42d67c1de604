-- Adds changes to the stream that all hosts read. The stream keeps only the last change to each thing, so reading it
-- from the start gives the whole state.
--
-- The one argument is a MessagePack map:
--   removal_memory_us  how long a removal stays in the stream
--   changes            a list of maps with the fields of a stream entry, all as text: name, value ("" for a removal),
--                      time and version. Readers rely on that order, so a new field goes last.
local call = cmsgpack.unpack(ARGV[1])
local stream_key, versions_key, removals_key = KEYS[1], KEYS[2], KEYS[3]
local now = redis.call('TIME')[1] * 1e6

-- Returns the version of a thing's last change, and the id of its stream entry.
local function look_up(name)
    local stored = redis.call('HGET', versions_key, name)
    if stored then return cmsgpack.unpack(stored) end
end

local function forget(name, entry)
    if entry then redis.call('XDEL', stream_key, entry) end
    redis.call('ZREM', removals_key, name)
end

for _, change in ipairs(call.changes) do
    local name, version = change.name, tonumber(change.version)
    local old_version, old_entry = look_up(name)
    if not old_version or old_version < version then
        if old_version then forget(name, old_entry) end
        local entry = redis.call('XADD', stream_key, '*',
                                 'name', name, 'value', change.value, 'time', change.time, 'version', change.version)
        redis.call('HSET', versions_key, name, cmsgpack.pack(version, entry))
        if change.value == '' then redis.call('ZADD', removals_key, now, name) end
    end
end

-- Each call clears more old removals than it can add, and yet keeps Redis busy only briefly.
local oldest_kept, most = now - call.removal_memory_us, 4 * #call.changes
for _, name in ipairs(redis.call('ZRANGEBYSCORE', removals_key, 0, oldest_kept, 'LIMIT', 0, most)) do
    forget(name, select(2, look_up(name)))
    redis.call('HDEL', versions_key, name)
end
