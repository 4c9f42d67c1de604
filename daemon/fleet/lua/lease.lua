-- Answers one host's lease requests. Follows prelude.lua and record.lua.
--
-- Further keys: the record of each request.
-- Further field: `requests`, a list of maps. Their fields are those of LeaseRequest in lease_messages.h, and the
-- limit's kind, capacity, rate and window (how long a quota's would last if it opened now).
-- Reply: nil if the caller's epoch has ended, or else a grant for each request.
--
-- luacheck: read globals call now notify check_epoch min max floor ceil SECOND FREED RECALLED REFILLED
-- luacheck: read globals decode encode leased advance window_left millionths BUCKET QUOTA LEASE_MEMORY

-- All hosts together may hold this share of what is left, and of a second's refill, as spare tokens. Leasing saves a
-- small bucket little, so it leases less and its headers are closer to the truth.
local SPARE_SHARE, SPARE_SHARE_IF_SMALL, SMALL = 0.03, 0.01, 10000
-- How long a request waits for other hosts to hand back their spare tokens.
local RECALL_WAIT = 0.04 * SECOND

-- What `spent` becomes under another capacity. A bucket keeps its tokens up to that capacity; a quota keeps its count.
local function spent_under(r, spent, capacity)
    if r.kind == QUOTA or capacity == r.capacity then return spent end
    return max(0, capacity - (r.capacity - max(0, spent)))
end

-- The rule is that of include/penstock/bucket.h. Parameters that the operator has changed since the last use apply from
-- that change, and a full bucket stays full. Any other difference comes from two tokens' plans, and must never refill.
local function convert_bucket(r, request, changed)
    local by_operator = changed > r.time
    if by_operator then advance(r, changed) end
    if r.spent > 0 or not by_operator then r.spent = spent_under(r, r.spent, request.capacity) end
    r.longest_period = max(r.longest_period, r.capacity / r.rate, request.capacity / request.rate)
end

-- Only the operator can shorten an open window. Between two plans the longer window holds, or else a token whose plan
-- has a short one could clear the other's count. A record of version 1 does not say when its window opened.
local function convert_quota(r, request, changed)
    if r.longest_period == 0 or changed > r.time - r.longest_period then
        r.time = min(r.time, now + request.window_us)
    elseif r.time > now and request.window_us > r.longest_period then
        r.time, r.longest_period = now + request.window_us, request.window_us
    end
end

local function open(stored, request)
    if request.refills then notify(REFILLED, request.key, 0) end
    if not stored or request.refills then
        return {key = request.key, params = request.params, kind = request.kind, capacity = request.capacity,
                rate = request.rate, spent = 0, time = now, leases = {}, epoch = call.epoch, restored = 0,
                recalled = 0, exhausted = false, longest_period = 0}
    end
    local r = decode(stored)
    if request.imposes_params and request.params ~= r.params then
        local convert = r.kind == QUOTA and convert_quota or convert_bucket
        convert(r, request, now - request.params_age_us)
        r.params, r.kind, r.capacity, r.rate = request.params, request.kind, request.capacity, request.rate
    end
    -- Were Redis's clock set back, a bucket would otherwise get no refill until it had caught up.
    if r.kind == BUCKET then r.time = min(r.time, now) end
    advance(r, now)
    if r.epoch ~= call.epoch then r.epoch, r.restored, r.leases = call.epoch, r.spent, {} end
    return r
end

local function spend(r, tokens, window)
    if r.kind == QUOTA and r.spent == 0 and tokens > 0 then r.time, r.longest_period = now + window, window end
    r.spent = min(r.spent + tokens, max(r.spent, 2 * r.capacity))
end

-- Credits what the host gives back, and charges what it has spent without a lease.
local function apply_report(r, request)
    local lease = r.leases[call.host]
    r.leases[call.host] = nil
    local left = request.window_left_us
    local returned = lease and request.returned or 0
    local is_same_window = r.kind == BUCKET or (left > 0 and r.time - now < left + SECOND / 2)
    local refunded = is_same_window and request.refunded or 0
    local freed = min(r.spent, returned + refunded)
    r.spent = r.spent - freed
    if freed > 0 and (refunded > 0 or r.exhausted) then notify(FREED, request.key, returned + refunded) end

    -- After Redis has lost data, each host reports the whole fleet's spending as it last saw it. Adding those reports
    -- up would count the same requests several times, so only the largest counts. A debt is one host's own, and adds.
    local restored = max(0, request.restored_millionths / 1e6 - r.restored)
    r.restored = r.restored + restored
    spend(r, restored + request.debt + (lease and 0 or request.kept), left > 0 and left or request.window_us)
end

local function grant(r, request)
    local elsewhere, holders = leased(r)
    local available = max(0, floor(r.capacity - r.spent))
    local reserved = available >= request.need and request.need or available - available % request.least_cost
    available = available - reserved

    local share = r.capacity < SMALL and SPARE_SHARE_IF_SMALL or SPARE_SHARE
    local leasable = share * available + SPARE_SHARE * r.rate * SECOND
    local allowed = min(request.want, leasable / (holders + 1), leasable - elsewhere)
    local spare = max(0, min(floor(allowed) - request.kept, available))
    spend(r, reserved + spare, request.window_us)
    -- A host that wanted some and got none is noted too, so that the others leave it a part next time.
    if request.kept + spare > 0 or (request.want > 0 and leasable >= holders + 1) then
        r.leases[call.host] = {request.kept + spare, now + LEASE_MEMORY}
    end

    local is_short = reserved < request.need
    if is_short and elsewhere > r.rate * SECOND and math.abs(now - r.recalled) > LEASE_MEMORY then
        r.recalled = now
        notify(RECALLED, request.key, 0)
    end
    local awaits_recall = elsewhere > 0 and math.abs(now - r.recalled) < RECALL_WAIT
    local is_exhausted = (is_short or available == spare) and not awaits_recall
    r.exhausted = is_exhausted or (r.exhausted and elsewhere > 0)

    local spent = spent_under(r, r.spent - (is_exhausted and 0 or elsewhere), request.capacity)
    return {reserved, spare, millionths(spent), window_left(r), is_exhausted and 1 or 0}
end

-- A missing record reads as full, so a record must last until it would be full under every plan that has used it.
local function store(name, r)
    if r.spent == 0 and (r.kind == QUOTA or r.longest_period == 0) then return redis.call('DEL', name) end
    local ends = r.time
    if r.kind == BUCKET then
        -- A balance below zero takes longer than one period to fill.
        local under_any_plan = r.longest_period * max(1, r.spent / r.capacity)
        ends = now + max(r.spent / r.rate, under_any_plan) + (next(r.leases) and LEASE_MEMORY or 0)
    end
    redis.call('SET', name, encode(r), 'PXAT', string.format('%d', ceil(ends / 1000)))
end

local stored = redis.call('MGET', unpack(KEYS, 2))
if check_epoch(stored[1], stored[2]) ~= call.epoch then return false end

local grants = {}
for i, request in ipairs(call.requests) do
    local r = open(stored[2 + i], request)
    apply_report(r, request)
    grants[i] = grant(r, request)
    store(KEYS[3 + i], r)
end
return grants
