-- Reads balances, and changes nothing. Follows prelude.lua and record.lua.
--
-- Further keys: the records.
-- Reply, for each record that exists: its key, its params, the millionths spent, what is left of a quota's window.
--
-- luacheck: read globals now decode advance leased window_left millionths
local reply = {}
for _, stored in ipairs(redis.call('MGET', unpack(KEYS, 4))) do
    if stored then
        local r = decode(stored)
        advance(r, now)
        reply[#reply + 1] = {r.key, r.params, millionths(r.spent - leased(r)), window_left(r)}
    end
end
return reply
