-- wrk's script. Arguments: the body's file, the right reply's file or "", then headers in pairs.
local threads = {}
wrong = 0

local function read(path)
   local file = assert(io.open(path, "rb"))
   local content = file:read("*a")
   file:close()
   return content
end

function setup(thread)
   table.insert(threads, thread)
end

function init(args)
   wrk.method = "POST"
   wrk.body = read(args[1])
   for i = 3, #args, 2 do
      wrk.headers[args[i]] = args[i + 1]
   end
   -- With `response` defined wrk copies every reply, which takes CPU from the server.
   if args[2] ~= "" then
      local right = read(args[2])
      response = function(status, _, body)
         if status ~= 200 or body ~= right then wrong = wrong + 1 end
      end
   end
end

function done(summary, latency)
   local e = summary.errors
   local refused = math.max(e.status, threads[1]:get("wrong"))
   print(string.format(
      '{"requests": %d, "bytes": %d, "seconds": %f, "p50": %f, "p99": %f, "errors": %d}',
      summary.requests, summary.bytes, summary.duration / 1e6,
      latency:percentile(50) / 1e6, latency:percentile(99) / 1e6,
      refused + e.connect + e.read + e.write + e.timeout))
end
