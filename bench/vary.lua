-- For wrk: POST the file $BODY with each "@@" replaced by a new number, and print one line of JSON.
local parts, count = {}, 0
for part in (io.open(os.getenv("BODY")):read("*a") .. "@@"):gmatch("(.-)@@") do
  parts[#parts + 1] = part
end

function request()
  count = count + 1
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, table.concat(parts, tostring(count)))
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "rps": %f, "p99": %f, "errors": %d}', summary.requests,
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
