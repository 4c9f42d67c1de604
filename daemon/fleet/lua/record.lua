-- The record in which Redis keeps one key's balance. Follows prelude.lua.
--
-- A record is a row of MessagePack values. A later version may only append to it, because hosts of an earlier one read
-- the values that they know, and write only those back.
--
-- Version 1:
--   key, params     as stored_format.h encodes them
--   capacity, rate  in tokens, and tokens a microsecond
--   spent           tokens, including those that are leased
--   time            for a bucket, when `spent` was right; for a quota, when its window ends
--   leases          for each host, {spare tokens, when they are written off}
--   epoch           the one in which `restored` and `leases` were counted
--   restored        how much of `spent` dates from before that epoch
--   recalled        when hosts were last asked to hand back their spare tokens
--   exhausted       whether some host may be refusing, and so must be told when tokens come back
-- Version 2 appends:
--   version, kind
--   longest_period  for a bucket that has been used with several params, the longest that any of them takes to fill,
--                   and otherwise 0; for a quota, the length of its open window
--
-- Lua's numbers are doubles. Whole tokens and microseconds are below 2^53 and so exact, which makes a quota exact. A
-- bucket's refill is rounded, by less than a millionth of a token each time.
--
-- luacheck: read globals now min max floor ceil SECOND
-- luacheck: ignore 211 (each script uses only some of these names)
local RECORD_VERSION = 2
local BUCKET, QUOTA = 0, 1 -- a kind of limit with the trait REFILLS, and one with HAS_WINDOW
local KIND_BYTE = 31 -- of the encoded params

-- The refill may replace leased tokens up to this share of the capacity. The rest still count towards the capacity.
local EXCESS = 0.01
-- A lease that its host has not reported on for this long counts as spent.
local LEASE_MEMORY = 3 * SECOND

local function decode(stored)
    local r, version = {}
    r.key, r.params, r.capacity, r.rate, r.spent, r.time, r.leases, r.epoch, r.restored, r.recalled, r.exhausted,
        version, r.kind, r.longest_period = cmsgpack.unpack(stored)
    if not version then r.kind, r.longest_period = r.params:byte(KIND_BYTE) or BUCKET, 0 end
    return r
end

local function encode(r)
    return cmsgpack.pack(r.key, r.params, r.capacity, r.rate, r.spent, r.time, r.leases, r.epoch, r.restored,
                         r.recalled, r.exhausted, RECORD_VERSION, r.kind, r.longest_period)
end

-- Returns how many spare tokens hosts hold, and how many hosts.
local function leased(r)
    local tokens, holders = 0, 0
    for host, lease in pairs(r.leases) do
        if lease[2] <= now then
            r.leases[host] = nil
        else
            tokens, holders = tokens + lease[1], holders + 1
        end
    end
    return tokens, holders
end

-- Refills a bucket up to `time`, or ends a quota's window if it is over by then.
local function advance(r, time)
    if time < r.time then return end
    if r.kind == QUOTA then
        r.spent, r.restored, r.leases = 0, 0, {}
    else
        local least = min(r.spent, max(0, leased(r) - floor(r.capacity * EXCESS)))
        r.spent, r.time = max(least, r.spent - (time - r.time) * r.rate), time
    end
end

local function window_left(r)
    return r.kind == QUOTA and max(0, r.time - now) or 0
end

local function millionths(tokens)
    return ceil(max(0, tokens) * 1e6)
end
