-- The store contract inside Redis. It follows ledger.py and rules.py, and one test suite holds the
-- two to the same answers.
--
-- KEYS[1] is the format key, ARGV[1] the settings, ARGV[2] the call's name and ARGV[3] its
-- argument; ARGV[4] may be a snapshot.
-- Names arrive percent-encoded, so they hold no space or colon; '' stands for none.
--
--   account:PERIOD:NAME  hash        accounts      sorted by last use    keyed    set of accounts
--   hold:TICKET          hash        markers       sorted by age         stalled  set of tickets
--   run:ID               hash        runs          sorted by activity    kills    set of run ids
--   writer:NAME          sequence    leases        sorted by end
--   holds:OWNER, tickets:RUN         sets of tickets
--   open:OWNER                       set of run ids

local settings = cjson.decode(ARGV[1])
local me = settings.owner
local UNITS = { 'usd', 'tokens' }
local WHOLE = -1 -- as a size, the whole balance
local UNLIMITED = -1

local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function call(command, key, ...)
  return redis.call(command, settings.prefix .. key, ...)
end

local function has(set, member)
  return call('SISMEMBER', set, member) == 1
end

local function before(sorted, time, limit)
  return call('ZRANGEBYSCORE', sorted, '-inf', time, 'LIMIT', 0, limit or -1)
end

-- Redis would cut a number in a reply to 64 bits.
local function digits(number)
  return string.format('%.0f', number)
end

local function read(key)
  local flat, record = call('HGETALL', key), {}
  for i = 1, #flat, 2 do record[flat[i]] = flat[i + 1] end
  return flat[1] and record
end

-- Accounts. Each is read once, and written once when the call ends.

local TALLY = {
  'spent_usd', 'spent_tokens', 'held_usd', 'held_tokens', 'whole_usd', 'whole_tokens',
  'last_usd', 'last_tokens', 'limit_usd', 'limit_tokens', 'estimated_usd',
}
local tallies, changed = {}, {}

local function run_of(account)
  return string.match(account, '^run:(.*)')
end

local function look(account)
  if not tallies[account] then
    local stored, tally = call('HMGET', 'account:' .. account, unpack(TALLY)), { was = {} }
    for i, field in ipairs(TALLY) do
      tally.was[i] = tonumber(stored[i])
      tally[field] = tally.was[i] or 0
    end
    if not stored[1] then
      tally.new, tally.limit_usd, tally.limit_tokens = true, UNLIMITED, UNLIMITED
    end
    tallies[account] = tally
  end
  return tallies[account]
end

local function change(account)
  changed[account] = look(account)
  return changed[account]
end

local function add(accounts, field, quantity)
  for _, account in ipairs(accounts) do
    local tally = change(account)
    tally[field] = tally[field] + quantity
  end
end

local function save_accounts(period_ends)
  for account, tally in pairs(changed) do
    local flat = {}
    for i, field in ipairs(TALLY) do
      if tally[field] ~= tally.was[i] then
        table.insert(flat, field)
        table.insert(flat, digits(tally[field]))
      end
    end
    if flat[1] then call('HSET', 'account:' .. account, unpack(flat)) end
    local period = string.match(account, '^[^:]*')
    -- A call that does not name an account, such as a reaping, leaves its period's end as it is.
    local used = period_ends[period] or call('ZSCORE', 'accounts', account) or now
    call('ZADD', 'accounts', math.max(tonumber(used), now), account)
    if tally.new and period ~= 'run' then call('SADD', 'keyed', account) end
  end
end

local function forget(account)
  call('DEL', 'account:' .. account)
  call('ZREM', 'accounts', account)
  call('SREM', 'keyed', account)
  tallies[account] = nil
  local id = run_of(account)
  if id then
    local owner = call('HGET', 'run:' .. id, 'owner')
    if owner then call('SREM', 'open:' .. owner, id) end
    call('DEL', 'run:' .. id)
    call('ZREM', 'runs', id)
    call('SREM', 'kills', id)
  end
end

local function spend(accounts, cost, estimated)
  add(accounts, 'spent_usd', cost[1])
  add(accounts, 'spent_tokens', cost[2])
  if estimated then add(accounts, 'estimated_usd', cost[1]) end
end

-- Holds

local function load_hold(ticket)
  local hold = read('hold:' .. ticket)
  if hold then
    hold.ticket, hold.size = ticket, { tonumber(hold.usd), tonumber(hold.tokens) }
    local accounts = {}
    for account in string.gmatch(hold.accounts, '%S+') do table.insert(accounts, account) end
    hold.accounts = accounts
  end
  return hold
end

local function load_holds(tickets, abandoned)
  local holds = {}
  for _, ticket in ipairs(tickets) do
    local hold = load_hold(ticket)
    if hold and (hold.owner == '') == (abandoned or false) then table.insert(holds, hold) end
  end
  return holds
end

local function place(hold, sign)
  for u, unit in ipairs(UNITS) do
    if hold.size[u] == WHOLE then
      add(hold.accounts, 'whole_' .. unit, sign)
    else
      add(hold.accounts, 'held_' .. unit, sign * hold.size[u])
    end
  end
end

local function charge_estimate(hold, sign)
  spend(hold.accounts, { sign * math.max(hold.size[1], 0), sign * math.max(hold.size[2], 0) }, true)
end

-- A hold that is handed to nobody is abandoned.
local function hand_over(hold, owner)
  call('SREM', 'holds:' .. hold.owner, hold.ticket)
  call('HSET', 'hold:' .. hold.ticket, 'owner', owner)
  if owner ~= '' then call('SADD', 'holds:' .. owner, hold.ticket) end
end

local function remove_hold(hold)
  call('DEL', 'hold:' .. hold.ticket)
  call('SREM', 'tickets:' .. hold.run, hold.ticket)
  if hold.owner == '' then
    call('ZREM', 'markers', hold.ticket)
  else
    call('SREM', 'holds:' .. hold.owner, hold.ticket)
    call('SREM', 'stalled', hold.ticket)
  end
end

local function settle(ticket, action, cost)
  local hold = load_hold(ticket)
  if not hold then return end
  if hold.owner == '' then charge_estimate(hold, -1) else place(hold, -1) end
  if hold.owner == '' or action == 'drop' then return remove_hold(hold) end
  for u, held in ipairs(hold.size) do
    if action == 'empty' then
      hold.size[u] = 0
    elseif held ~= WHOLE then
      hold.size[u] = math.max(held - cost[u], 0)
    end
  end
  place(hold, 1)
  call('HSET', 'hold:' .. ticket, 'usd', hold.size[1], 'tokens', hold.size[2])
end

local function abandoned_tickets(id)
  local tickets = {}
  for i, hold in ipairs(load_holds(call('SMEMBERS', 'tickets:' .. id), true)) do
    tickets[i] = hold.ticket
  end
  return tickets
end

-- Upkeep

local function reap()
  for _, owner in ipairs(before('leases', now)) do
    for _, hold in ipairs(load_holds(call('SMEMBERS', 'holds:' .. owner))) do
      place(hold, -1)
      charge_estimate(hold, 1)
      hand_over(hold, '')
      call('SREM', 'stalled', hold.ticket)
      call('ZADD', 'markers', now, hold.ticket)
    end
    for _, id in ipairs(call('SMEMBERS', 'open:' .. owner)) do
      call('HSET', 'run:' .. id, 'status', 'abandoned')
    end
    call('ZREM', 'leases', owner)
  end
end

local function expire(time)
  for _, hold in ipairs(load_holds(before('markers', time, settings.batch), true)) do
    local run = 'run:' .. hold.run
    if call('EXISTS', run) == 1 then call('HINCRBY', run, 'steps', 1) end
    remove_hold(hold)
  end
  for _, account in ipairs(before('accounts', time, settings.batch)) do
    local tally, id = look(account), run_of(account)
    local held = tally.held_usd + tally.held_tokens + tally.whole_usd + tally.whole_tokens
    if changed[account] or held > 0 or id and call('HGET', 'run:' .. id, 'status') == 'running' then
      change(account)
    else
      forget(account)
    end
  end
end

local function renew()
  local unused = settings.lease - ((tonumber(call('ZSCORE', 'leases', me)) or 0) - now)
  if unused >= 0 and unused < settings.renewal then return end
  call('ZADD', 'leases', now + settings.lease, me)
  reap()
  expire(now - settings.retention)
end

-- Deciding

local function borrow(request)
  local size = { unpack(request.size) }
  for i, account in ipairs(request.accounts) do
    for u, unit in ipairs(UNITS) do
      local last = look(account)['last_' .. unit]
      if request.size[u] == WHOLE and request.limits[i][u] ~= UNLIMITED and last > 0 then
        size[u] = math.max(size[u], last)
      end
    end
  end
  return size
end

local function unwaitable(lineage)
  if #lineage == 0 then return {} end
  local tickets = call('SMEMBERS', 'stalled')
  for _, ticket in ipairs(lineage) do
    if not has('stalled', ticket) then table.insert(tickets, ticket) end
  end
  return load_holds(tickets)
end

local function firm_part(holds, account, u)
  local sized, whole = 0, 0
  for _, hold in ipairs(holds) do
    for _, name in ipairs(hold.accounts) do
      if name == account then
        if hold.size[u] == WHOLE then whole = whole + 1 else sized = sized + hold.size[u] end
      end
    end
  end
  return sized, whole
end

local function decide(request, size)
  for i, account in ipairs(request.accounts) do
    local id = run_of(account)
    if id and has('kills', id) then return { 'killed', i - 1, 0 } end
  end
  local waiting, firm
  for i, account in ipairs(request.accounts) do
    local tally = look(account)
    for u, unit in ipairs(UNITS) do
      local limit = request.limits[i][u]
      local held, wholes = tally['held_' .. unit], tally['whole_' .. unit]
      local room = limit - tally['spent_' .. unit] - math.max(size[u], 1)
      if limit ~= UNLIMITED and (room < held or wholes > 0) then
        firm = firm or unwaitable(request.lineage)
        local sized, whole = firm_part(firm, account, u)
        if room < sized then return { 'refused', i - 1, u - 1 } end
        if room < held or wholes > whole then waiting = waiting or { 'wait', i - 1, u - 1 } end
      end
    end
  end
  return waiting or { 'granted', 0, 0 }
end

-- Runs

local function parking(id)
  return 'parked:' .. id
end

local function touch_run(id)
  call('ZADD', 'runs', now, id)
  return change('run:' .. id)
end

local function take_run(id, writer)
  call('HSET', 'run:' .. id, 'writer', writer, 'owner', me, 'status', 'running')
  call('SADD', 'open:' .. me, id)
end

local function close_run(id, owner, delivery)
  call('SREM', 'open:' .. owner, id)
  call('HSET', 'run:' .. id, 'owner', '', 'status', delivery.ending)
  if delivery.ending == 'killed' then call('SADD', 'kills', id) end
  if not delivery.park then return end
  for _, hold in ipairs(load_holds(call('SMEMBERS', 'tickets:' .. id))) do
    hand_over(hold, parking(id))
    call('ZADD', 'leases', now + settings.parked, parking(id))
  end
end

local function update_run(id, delivery, steps, snapshot)
  local key = 'run:' .. id
  local writer, owner, status = unpack(call('HMGET', key, 'writer', 'owner', 'status'))
  if not writer then
    if not snapshot then return end
    writer, owner = delivery.writer, me
    take_run(id, writer)
  end
  if writer == delivery.writer then
    if snapshot then call('HSET', key, 'snapshot', snapshot) end
    if delivery.ending ~= '' then
      close_run(id, owner, delivery)
    elseif status == 'abandoned' then
      call('HSET', key, 'status', 'running')
    end
  elseif steps == 0 then
    return
  end
  call('HINCRBY', key, 'steps', steps)
  touch_run(id)
end

-- The contract

local calls = {}

function calls.open_run(opening)
  renew()
  reap()
  local id, key = opening.run, 'run:' .. opening.run
  local known = read(key)
  if known then
    if known.status == 'running' and known.writer ~= opening.writer then return false end
    call('SREM', 'open:' .. known.owner, id)
    for _, hold in ipairs(load_holds(call('SMEMBERS', 'holds:' .. parking(id)))) do
      hand_over(hold, me)
    end
    call('ZREM', 'leases', parking(id))
  end
  take_run(id, opening.writer)
  for _, field in ipairs({ 'parent', 'session' }) do
    if opening[field] ~= '' then call('HSET', key, field, opening[field]) end
  end
  local tally = touch_run(id)
  return {
    known and 1 or 0,
    call('SISMEMBER', 'kills', id),
    known and known.steps or 0,
    known and abandoned_tickets(id) or {},
    { digits(tally.spent_usd), digits(tally.spent_tokens) },
    known and known.snapshot or false,
  }
end

function calls.reserve(request)
  renew()
  settle(request.ticket, 'drop')
  local size, spent = borrow(request), {}
  local verdict = decide(request, size)
  for _, hold in ipairs(load_holds(request.lineage)) do
    call(verdict[1] == 'wait' and 'SADD' or 'SREM', 'stalled', hold.ticket)
  end
  for i, account in ipairs(request.accounts) do
    spent[i] = { digits(look(account).spent_usd), digits(look(account).spent_tokens) }
  end
  if verdict[1] == 'granted' then
    place({ accounts = request.accounts, size = size }, 1)
    for i, account in ipairs(request.accounts) do
      for u, limit in ipairs(request.limits[i]) do
        if limit ~= UNLIMITED then change(account)['limit_' .. UNITS[u]] = limit end
      end
    end
    call('HSET', 'hold:' .. request.ticket, 'owner', me, 'run', request.run,
      'accounts', table.concat(request.accounts, ' '), 'usd', size[1], 'tokens', size[2])
    call('SADD', 'holds:' .. me, request.ticket)
    if request.run ~= '' then call('SADD', 'tickets:' .. request.run, request.ticket) end
  end
  return { verdict, { digits(size[1]), digits(size[2]) }, spent }
end

function calls.deliver(delivery, snapshot)
  renew()
  local writer, steps = 'writer:' .. delivery.writer, 0
  local applied = tonumber(call('GET', writer))
  for _, entry in ipairs(delivery.entries) do
    if not applied or entry.sequence > applied then
      if entry.ticket ~= '' then settle(entry.ticket, entry.hold, entry.cost) end
      if entry.cost[1] ~= 0 or entry.cost[2] ~= 0 then
        spend(entry.accounts, entry.cost, entry.estimated)
      end
      for u, cost in ipairs(entry.learned) do
        for _, account in ipairs(entry.accounts) do
          if cost ~= 0 then change(account)['last_' .. UNITS[u]] = cost end
        end
      end
      steps, applied = steps + entry.steps, entry.sequence
      call('SET', writer, applied, 'PX', math.ceil(settings.retention * 1000))
    end
  end
  if delivery.run ~= '' then update_run(delivery.run, delivery, steps, snapshot) end
end

function calls.kill(target)
  call('SADD', 'kills', target.run)
  change('run:' .. target.run)
  return call('EXISTS', 'run:' .. target.run)
end

function calls.pulse()
  renew()
  return call('SINTER', 'kills', settings.prefix .. 'open:' .. me)
end

function calls.runs(query)
  reap()
  local rows = {}
  local recent =
    call('ZREVRANGEBYSCORE', 'runs', '+inf', '-inf', 'WITHSCORES', 'LIMIT', 0, query.limit)
  for i = 1, #recent, 2 do
    local id = recent[i]
    local tally = look('run:' .. id)
    table.insert(rows, {
      id, recent[i + 1], call('HMGET', 'run:' .. id, 'status', 'parent', 'session', 'steps'),
      { digits(tally.spent_usd), digits(tally.spent_tokens) },
      #abandoned_tickets(id), call('SISMEMBER', 'kills', id),
    })
  end
  return rows
end

function calls.balances()
  reap()
  local rows = {}
  for i, account in ipairs(call('SMEMBERS', 'keyed')) do
    local tally = look(account)
    rows[i] = {
      account,
      { digits(tally.spent_usd), digits(tally.spent_tokens) },
      { digits(tally.held_usd), digits(tally.held_tokens) },
      { digits(tally.limit_usd), digits(tally.limit_tokens) },
      digits(tally.estimated_usd),
    }
  end
  return rows
end

local format = redis.call('GET', KEYS[1])
if not format then
  redis.call('SET', KEYS[1], settings.format)
elseif tonumber(format) ~= settings.format then
  return redis.error_reply('FORMAT ' .. format)
end

local argument = cjson.decode(ARGV[3])
local result = calls[ARGV[2]](argument, ARGV[4])
save_accounts(argument.period_ends or {})
return result
