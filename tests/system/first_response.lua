-- wrk script: reports the first response on stderr, so that tests need not assume how long it takes.
local reported = false

function response()
  if not reported then io.stderr:write("responded\n") end
  reported = true
end
