// The Lua that runs inside Redis.
#include "daemon/fleet/scripts.h"

namespace penstock {
namespace {

// For the scripts about balances and hosts. Their first arguments are the host's name and a supplied time, or 0.
// KEYS[1] is the stream of notices.
constexpr const char *preamble = R"lua(
local SECOND = 1e6
local FREED, RECALLED, REFILLED, JOINED = 1, 2, 3, 4
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil

local host, now = ARGV[1], tonumber(ARGV[2])
if now == 0 then
    local time = redis.call('TIME')
    now = time[1] * SECOND + time[2]
end

local function notify(kind, key, tokens)
    redis.call('XADD', KEYS[1], 'MAXLEN', '~', 10000, '*', 'kind', kind, 'host', host, 'key', key, 'tokens', tokens)
end
)lua";

// Lua's numbers are doubles. Whole tokens and microseconds are below 2^53 and so exact, which makes a quota exact. A
// bucket's refill is rounded, by less than a millionth of a token each time.
constexpr const char *records = R"lua(
-- What a bucket's leases may add to its capacity. Beyond this, tokens that are lent take up room as if unspent.
local EXCESS = 0.01
-- How long a lease is remembered. After that it counts as spent.
local LOAN = 3 * SECOND

-- `spent` includes what is lent, and `loans` has {tokens, until} for each host. A quota's rate is 0, and its `time`
-- is when its window ends.
local function decode(stored)
    local r = {}
    r.key, r.figures, r.capacity, r.rate, r.spent, r.time, r.loans, r.epoch, r.restored, r.recalled, r.exhausted =
        cmsgpack.unpack(stored)
    return r
end

local function encode(r)
    return cmsgpack.pack(r.key, r.figures, r.capacity, r.rate, r.spent, r.time, r.loans, r.epoch, r.restored,
                         r.recalled, r.exhausted)
end

local function lent(r)
    local tokens, borrowers = 0, 0
    for borrower, loan in pairs(r.loans) do
        if loan[2] <= now then
            r.loans[borrower] = nil
        else
            tokens, borrowers = tokens + loan[1], borrowers + 1
        end
    end
    return tokens, borrowers
end

local function advance(r, time)
    if time < r.time then return end
    if r.rate == 0 then
        r.spent, r.restored, r.loans = 0, 0, {}
    else
        local least = min(r.spent, max(0, lent(r) - floor(r.capacity * EXCESS)))
        r.spent, r.time = max(least, r.spent - (time - r.time) * r.rate), time
    end
end

local function window_left(r)
    return r.rate == 0 and max(0, r.time - now) or 0
end

local function millionths(tokens)
    return ceil(max(0, tokens) * 1e6)
end
)lua";

// KEYS: notices, epoch, roll. ARGV[3]: "join", "renew" (join, and start a new epoch) or "leave".
// Reply: epoch, hosts, time.
constexpr const char *roll = R"lua(
local ABSENCE = 10 * SECOND

local stored = redis.call('MGET', KEYS[2], KEYS[3])
local epoch, roll = tonumber(stored[1]), stored[2] and cmsgpack.unpack(stored[2]) or {}
local is_news = not roll[host]
if not epoch or ARGV[3] == 'renew' then
    epoch, is_news = now, true
    redis.call('SET', KEYS[2], string.format('%d', epoch))
end

roll[host] = ARGV[3] ~= 'leave' and now or nil
local hosts = 0
for member, seen in pairs(roll) do
    if math.abs(now - seen) > ABSENCE then roll[member] = nil else hosts = hosts + 1 end
end
redis.call('SET', KEYS[3], cmsgpack.pack(roll))
if is_news then notify(JOINED, '', 0) end
return {epoch, hosts, now}
)lua";

// KEYS: notices, epoch, then each bid's record. ARGV[3]: the epoch, then each bid's key, figures and numbers.
// Reply: nil if the epoch has ended, or else each bid's grant.
constexpr const char *trade = R"lua(
-- Spare tokens on all hosts together: this part of what is left, and of a second's refill. Leasing saves a small
-- bucket little, so it lends less and its headers are closer to the truth.
local LENDABLE, LENDABLE_IF_SMALL, SMALL = 0.03, 0.01, 10000
-- How long a request waits for other hosts to hand back their spare tokens.
local RECALL = 0.04 * SECOND

local epoch = tonumber(ARGV[3])

local function read_bid(at)
    local b = {key = ARGV[at], figures = ARGV[at + 1]}
    b.capacity, b.rate, b.window, b.imposes, b.age, b.refills, b.need, b.least_cost, b.want, b.kept, b.returned,
        b.refunded, b.debt, b.restored, b.window_left = struct.unpack('<ddddddddddddddd', ARGV[at + 2])
    return b
end

-- A full bucket stays full, any other keeps its tokens up to the new capacity, and a quota keeps its count.
local function converted(r, spent, capacity)
    if r.rate == 0 or spent <= 0 or capacity == r.capacity then return spent end
    return max(0, capacity - (r.capacity - spent))
end

local function open(stored, b)
    if b.refills == 1 then notify(REFILLED, b.key, 0) end
    if not stored or b.refills == 1 then
        return {key = b.key, figures = b.figures, capacity = b.capacity, rate = b.rate, spent = 0, time = now,
                loans = {}, epoch = epoch, restored = 0, recalled = 0, exhausted = false}
    end
    local r = decode(stored)
    if b.imposes == 1 and b.figures ~= r.figures then
        advance(r, now - b.age)
        r.spent = converted(r, r.spent, b.capacity)
        r.figures, r.capacity, r.rate = b.figures, b.capacity, b.rate
        if r.rate == 0 then r.time = min(r.time, now + b.window) end
    end
    -- Were Redis's clock set back, a bucket would otherwise get no refill until it had caught up.
    if r.rate > 0 then r.time = min(r.time, now) end
    advance(r, now)
    if r.epoch ~= epoch then r.epoch, r.restored, r.loans = epoch, r.spent, {} end
    return r
end

local function spend(r, tokens, window)
    if r.rate == 0 and r.spent == 0 and tokens > 0 then r.time = now + window end
    r.spent = min(r.spent + tokens, max(r.spent, 2 * r.capacity))
end

local function settle_up(r, b)
    local loan = r.loans[host]
    r.loans[host] = nil
    local returned = loan and b.returned or 0
    local is_same_window = r.rate > 0 or (b.window_left > 0 and r.time - now < b.window_left + SECOND / 2)
    local refunded = is_same_window and b.refunded or 0
    local freed = min(r.spent, returned + refunded)
    r.spent = r.spent - freed
    if freed > 0 and (refunded > 0 or r.exhausted) then notify(FREED, b.key, returned + refunded) end

    -- Hosts restore overlapping parts of one past, so the greatest holds. Their debts are all different.
    local restored = max(0, b.restored / 1e6 - r.restored)
    r.restored = r.restored + restored
    spend(r, restored + b.debt + (loan and 0 or b.kept), b.window_left > 0 and b.window_left or b.window)
end

local function lend(r, b)
    local elsewhere, borrowers = lent(r)
    local available = max(0, floor(r.capacity - r.spent))
    local reserved = available >= b.need and b.need or available - available % b.least_cost
    available = available - reserved

    local lendable = (r.capacity < SMALL and LENDABLE_IF_SMALL or LENDABLE) * available + LENDABLE * r.rate * SECOND
    local allowed = min(b.want, lendable / (borrowers + 1), lendable - elsewhere)
    local spare = max(0, min(floor(allowed) - b.kept, available))
    spend(r, reserved + spare, b.window)
    -- A host that wanted some and got none is noted too, so that the others leave it a part next time.
    if b.kept + spare > 0 or (b.want > 0 and lendable >= borrowers + 1) then
        r.loans[host] = {b.kept + spare, now + LOAN}
    end

    local is_short = reserved < b.need
    if is_short and elsewhere > r.rate * SECOND and math.abs(now - r.recalled) > LOAN then
        r.recalled = now
        notify(RECALLED, b.key, 0)
    end
    local awaits_recall = elsewhere > 0 and math.abs(now - r.recalled) < RECALL
    local is_exhausted = (is_short or available == spare) and not awaits_recall
    r.exhausted = is_exhausted or (r.exhausted and elsewhere > 0)
    return reserved, spare, r.spent - (is_exhausted and 0 or elsewhere), is_exhausted
end

-- A record lasts until it would be full again.
local function store(name, r)
    if r.spent == 0 then return redis.call('DEL', name) end
    local ends = r.time
    if r.rate > 0 then ends = now + r.spent / r.rate + (next(r.loans) and LOAN or 0) end
    redis.call('SET', name, encode(r), 'PXAT', string.format('%d', ceil(ends / 1000)))
end

local stored = redis.call('MGET', unpack(KEYS, 2))
if tonumber(stored[1]) ~= epoch then return false end

local reply = {}
for i = 1, #KEYS - 2 do
    local b = read_bid(1 + 3 * i)
    local r = open(stored[1 + i], b)
    settle_up(r, b)
    local reserved, spare, spent, is_exhausted = lend(r, b)
    store(KEYS[2 + i], r)
    reply[i] = {reserved, spare, millionths(converted(r, spent, b.capacity)), window_left(r), is_exhausted and 1 or 0}
end
return reply
)lua";

// KEYS: notices, then records. Reply: key, figures, millionths spent and window left, for each that exists.
constexpr const char *read = R"lua(
local reply = {}
for _, stored in ipairs(redis.call('MGET', unpack(KEYS, 2))) do
    if stored then
        local r = decode(stored)
        advance(r, now)
        reply[#reply + 1] = {r.key, r.figures, millionths(r.spent - lent(r)), window_left(r)}
    end
end
return reply
)lua";

// The stream keeps only the last change to each thing, so reading it from the start gives the whole state.
// KEYS: the stream, each thing's version and entry, removals by age. ARGV: how long a removal is remembered, then each
// change's name, value ("" for a removal), time and version.
constexpr const char *publish = R"lua(
local stream, versions, removals = KEYS[1], KEYS[2], KEYS[3]
local now = redis.call('TIME')[1] * 1e6

local function look_up(name)
    local stored = redis.call('HGET', versions, name)
    if stored then return cmsgpack.unpack(stored) end
end

local function forget(name, entry)
    if entry then redis.call('XDEL', stream, entry) end
    redis.call('ZREM', removals, name)
end

for at = 2, #ARGV, 4 do
    local name, value, time, version = unpack(ARGV, at, at + 3)
    local old_version, old_entry = look_up(name)
    if not old_version or old_version < tonumber(version) then
        if old_version then forget(name, old_entry) end
        local entry = redis.call('XADD', stream, '*', 'name', name, 'value', value, 'time', time, 'version', version)
        redis.call('HSET', versions, name, cmsgpack.pack(tonumber(version), entry))
        if value == '' then redis.call('ZADD', removals, now, name) end
    end
end

for _, name in ipairs(redis.call('ZRANGEBYSCORE', removals, 0, now - ARGV[1], 'LIMIT', 0, #ARGV)) do
    forget(name, select(2, look_up(name)))
    redis.call('HDEL', versions, name)
end
)lua";

} // namespace

const RedisScript &roll_script() {
    static const RedisScript script(std::string(preamble) + roll);
    return script;
}

const RedisScript &trade_script() {
    static const RedisScript script(std::string(preamble) + records + trade);
    return script;
}

const RedisScript &read_script() {
    static const RedisScript script(std::string(preamble) + records + read);
    return script;
}

const RedisScript &publish_script() {
    static const RedisScript script(publish);
    return script;
}

} // namespace penstock
