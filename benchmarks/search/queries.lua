-- wrk's script. Arguments: a file with half of a query on each line, the number of the first query,
-- a file for some of the replies, and the JSON of any further inputs. Query n joins the halves
-- n % count and n // count % count.
local halves = {}
local number, replies, answered, further = 0, nil, 0, ""

function init(args)
   for line in io.lines(args[1]) do table.insert(halves, line) end
   number, replies = tonumber(args[2]), assert(io.open(args[3], "w"))
   further = args[4]
   replies:setvbuf("line")
end

function request()
   number = number + 1
   local first = halves[number % #halves + 1]
   local second = halves[math.floor(number / #halves) % #halves + 1]
   local body = '{"inputs": {"q": [' .. first .. "," .. second .. "]" .. further .. "}}"
   return wrk.format("POST", nil, {["Host"] = "localhost", ["X-Request-ID"] = number}, body)
end

function response(status, headers, body)
   if answered % 16 == 0 and status == 200 then
      replies:write(headers["x-request-id"], " ", body, "\n")
   end
   answered = answered + 1
end

function done(summary, latency)
   local e = summary.errors
   print(string.format(
      '{"requests": %d, "bytes": %d, "seconds": %f, "p50": %f, "p99": %f, "errors": %d}',
      summary.requests, summary.bytes, summary.duration / 1e6,
      latency:percentile(50) / 1e6, latency:percentile(99) / 1e6,
      e.status + e.connect + e.read + e.write + e.timeout))
end
