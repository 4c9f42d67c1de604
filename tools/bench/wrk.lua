-- Makes wrk send a request from a file, and report in JSON.
-- Arguments: the request's file, how many values "@@" in it takes, the first of them, and optionally a file of them.

function init(arguments)
    local text = assert(io.open(arguments[1], "rb")):read("*a")
    local count, index = tonumber(arguments[2]), tonumber(arguments[3])
    if count == 0 then
        -- With no request() defined, wrk formats the request once and never calls Lua again.
        wrk.format = function() return text end
        return
    end

    local before, after = text:match("^(.-)@@(.*)$")
    local prepared = {}
    if arguments[4] then
        for value in io.lines(arguments[4]) do prepared[#prepared + 1] = before .. value .. after end
    end
    request = function()
        index = (index + 1) % count
        return prepared[index + 1] or string.format("%s%07d%s", before, index, after)
    end
end

function done(summary)
    local errors = summary.errors
    print(string.format('{"requests":%d,"microseconds":%d,"unsuccessful":%d,"broken":%d}', summary.requests,
        summary.duration, errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
