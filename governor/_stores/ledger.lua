-- The store contract inside Redis. It follows ledger.py and rules.py, and one test suite holds the
-- two to the same answers.
--
-- KEYS[1] is the format key. ARGV is the settings, the client's epoch, the call's name, its
-- argument, and perhaps a snapshot. Names arrive percent-encoded, so they hold no space or colon;
-- '' stands for none. The keys, in which a reservation is a "hold":
--
--   account:PERIOD:NAME  hash        accounts   sorted by last use    budgets  sorted by name
--   hold:TICKET          hash        markers    sorted by age         stalled  set of tickets
--   run:ID               hash        runs       sorted by activity    kills    set of run ids
--   timeline:ID          hash        leases     sorted by end         limits   hash
--   writer:NAME          sequence    changes    counter               epoch:OWNER  number
--   link:NAME            list of run ids
--   holds:OWNER, tickets:RUN                      sets of tickets
--   open:OWNER                                    set of run ids
--   status:STATUS, parent:ID, label:LABEL         run ids, sorted by activity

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

local function put(key, field, value)
  if value == '' then call('HDEL', key, field) else call('HSET', key, field, value) end
end

-- Accounts. Each is read once, and written once when the call ends.

local TALLY = {
  'spent_usd', 'spent_tokens', 'held_usd', 'held_tokens', 'whole_usd', 'whole_tokens',
  'last_usd', 'last_tokens', 'limit_usd', 'limit_tokens', 'estimated_usd', 'stored_limit',
}
local tallies, changed = {}, {}

local function run_of(account)
  return string.match(account, '^run:(.*)')
end

local function listed(account)
  return (string.gsub(account, '^([^:]*):(.*)', '%2 %1'))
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
    tally.stored_limit = tally.was[12] or UNLIMITED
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
    if tally.new and period ~= 'run' then call('ZADD', 'budgets', 0, listed(account)) end
  end
end

-- A run is in one index for its status, one for its parent and one for each label.
local function indexes_of(id)
  local shown, parent, labels = unpack(call('HMGET', 'run:' .. id, 'shown', 'parent', 'labels'))
  local indexes = { 'runs' }
  if shown then table.insert(indexes, 'status:' .. shown) end
  if parent then table.insert(indexes, 'parent:' .. parent) end
  for label in string.gmatch(labels or '', '%S+') do table.insert(indexes, 'label:' .. label) end
  return indexes
end

local function unlist_run(id)
  for _, index in ipairs(indexes_of(id)) do call('ZREM', index, id) end
end

-- Call it after any change to a run. Without `updated`, the run keeps its place.
local function list_run(id, updated)
  local key = 'run:' .. id
  local was, status, pause, decision =
    unpack(call('HMGET', key, 'shown', 'status', 'pause', 'decision'))
  if not status then return end
  local shown = has('kills', id) and 'killed' or pause and not decision and 'paused' or status
  if shown ~= was then
    if was then call('ZREM', 'status:' .. was, id) end
    call('HSET', key, 'shown', shown)
  end
  updated = updated or call('ZSCORE', 'runs', id) or now
  for _, index in ipairs(indexes_of(id)) do call('ZADD', index, updated, id) end
end

local function forget(account)
  call('DEL', 'account:' .. account)
  call('ZREM', 'accounts', account)
  call('ZREM', 'budgets', listed(account))
  tallies[account] = nil
  local id = run_of(account)
  if id then
    local owner = call('HGET', 'run:' .. id, 'owner')
    if owner then call('SREM', 'open:' .. owner, id) end
    unlist_run(id)
    call('DEL', 'run:' .. id)
    call('DEL', 'timeline:' .. id)
    call('SREM', 'kills', id)
  end
end

local function spend(accounts, cost, estimated)
  add(accounts, 'spent_usd', cost[1])
  add(accounts, 'spent_tokens', cost[2])
  if estimated then add(accounts, 'estimated_usd', cost[1]) end
end

-- Reservations

local function load_reservation(ticket)
  local reservation = read('hold:' .. ticket)
  if reservation then
    reservation.ticket, reservation.size = ticket, { tonumber(reservation.usd), tonumber(reservation.tokens) }
    local accounts = {}
    for account in string.gmatch(reservation.accounts, '%S+') do table.insert(accounts, account) end
    reservation.accounts = accounts
  end
  return reservation
end

local function load_reservations(tickets, abandoned)
  local reservations = {}
  for _, ticket in ipairs(tickets) do
    local reservation = load_reservation(ticket)
    if reservation and (reservation.owner == '') == (abandoned or false) then table.insert(reservations, reservation) end
  end
  return reservations
end

local function place(reservation, sign)
  for u, unit in ipairs(UNITS) do
    if reservation.size[u] == WHOLE then
      add(reservation.accounts, 'whole_' .. unit, sign)
    else
      add(reservation.accounts, 'held_' .. unit, sign * reservation.size[u])
    end
  end
end

local function charge_estimate(reservation, sign)
  local cost = {}
  for u, unit in ipairs(UNITS) do
    local size = math.max(reservation.size[u], 0)
    cost[u] = sign * math.min(size, tonumber(reservation['estimate_' .. unit]) or size)
  end
  spend(reservation.accounts, cost, true)
end

-- A reservation that is handed to nobody is abandoned.
local function hand_over(reservation, owner)
  call('SREM', 'holds:' .. reservation.owner, reservation.ticket)
  call('HSET', 'hold:' .. reservation.ticket, 'owner', owner)
  if owner ~= '' then call('SADD', 'holds:' .. owner, reservation.ticket) end
end

local function remove_reservation(reservation)
  call('DEL', 'hold:' .. reservation.ticket)
  call('SREM', 'tickets:' .. reservation.run, reservation.ticket)
  if reservation.owner == '' then
    call('ZREM', 'markers', reservation.ticket)
  else
    call('SREM', 'holds:' .. reservation.owner, reservation.ticket)
    call('SREM', 'stalled', reservation.ticket)
  end
end

local function settle(ticket, action, cost)
  local reservation = load_reservation(ticket)
  if not reservation then return end
  if reservation.owner == '' then charge_estimate(reservation, -1) else place(reservation, -1) end
  if reservation.owner == '' or action == 'drop' then return remove_reservation(reservation) end
  for u, held in ipairs(reservation.size) do
    if action == 'empty' then
      reservation.size[u] = 0
    elseif held ~= WHOLE then
      reservation.size[u] = math.max(held - cost[u], 0)
    end
  end
  place(reservation, 1)
  call('HSET', 'hold:' .. ticket, 'usd', reservation.size[1], 'tokens', reservation.size[2])
end

local function abandoned_tickets(id)
  local tickets = {}
  for i, reservation in ipairs(load_reservations(call('SMEMBERS', 'tickets:' .. id), true)) do
    tickets[i] = reservation.ticket
  end
  return tickets
end

-- Upkeep

local function reap()
  for _, owner in ipairs(before('leases', now)) do
    for _, reservation in ipairs(load_reservations(call('SMEMBERS', 'holds:' .. owner))) do
      place(reservation, -1)
      charge_estimate(reservation, 1)
      hand_over(reservation, '')
      call('SREM', 'stalled', reservation.ticket)
      call('ZADD', 'markers', now, reservation.ticket)
    end
    for _, id in ipairs(call('SMEMBERS', 'open:' .. owner)) do
      call('HSET', 'run:' .. id, 'status', 'abandoned')
      list_run(id)
    end
    call('ZREM', 'leases', owner)
  end
end

local function expire(time)
  for _, reservation in ipairs(load_reservations(before('markers', time, settings.batch), true)) do
    local run = 'run:' .. reservation.run
    if call('EXISTS', run) == 1 then call('HINCRBY', run, 'steps', 1) end
    remove_reservation(reservation)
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

local function limit_field(account)
  local period, name = string.match(account, '^([^:]*):(.*)')
  return (({ [13] = 'hour', [10] = 'day', [7] = 'month' })[#period] or 'total') .. ':' .. name
end

local function borrow(given, request, limits)
  local size = { unpack(given) }
  for i, account in ipairs(request.accounts) do
    for u, unit in ipairs(UNITS) do
      local last = look(account)['last_' .. unit]
      if given[u] == WHOLE and limits[i][u] ~= UNLIMITED and last > 0 then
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
  return load_reservations(tickets)
end

local function firm_part(reservations, account, u)
  local sized, whole = 0, 0
  for _, reservation in ipairs(reservations) do
    for _, name in ipairs(reservation.accounts) do
      if name == account then
        if reservation.size[u] == WHOLE then whole = whole + 1 else sized = sized + reservation.size[u] end
      end
    end
  end
  return sized, whole
end

local function trim(size, least, request, limits)
  local firm = unwaitable(request.lineage)
  for i, account in ipairs(request.accounts) do
    for u, unit in ipairs(UNITS) do
      if limits[i][u] ~= UNLIMITED and size[u] ~= WHOLE then
        local room = limits[i][u] - look(account)['spent_' .. unit] - firm_part(firm, account, u)
        size[u] = math.min(size[u], math.max(room, least[u], 1))
      end
    end
  end
end

local function decide(request, size, limits)
  for i, account in ipairs(request.accounts) do
    local id = run_of(account)
    if id and has('kills', id) then return { 'killed', i - 1, 0 } end
  end
  local writer = request.opener ~= '' and call('HGET', 'run:' .. request.run, 'writer')
  if writer and writer ~= request.opener then return { 'lost', 0, 0 } end
  local waiting, firm
  for i, account in ipairs(request.accounts) do
    local tally = look(account)
    for u, unit in ipairs(UNITS) do
      local limit = limits[i][u]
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
  list_run(id, now)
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
  for _, reservation in ipairs(load_reservations(call('SMEMBERS', 'tickets:' .. id))) do
    hand_over(reservation, parking(id))
    call('ZADD', 'leases', now + settings.parked, parking(id))
  end
end

local function update_run(id, delivery, steps, snapshot)
  local key = 'run:' .. id
  local writer, owner, status, pause =
    unpack(call('HMGET', key, 'writer', 'owner', 'status', 'pause'))
  if not writer then
    if not snapshot then return end
    writer, owner = delivery.writer, me
    take_run(id, writer)
  end
  if writer == delivery.writer then
    if snapshot then
      call('HSET', key, 'snapshot', snapshot)
      put(key, 'summary', delivery.summary)
      if (pause or '') ~= delivery.pause then
        put(key, 'pause', delivery.pause)
        put(key, 'decision', '')
      end
    end
    if delivery.ending ~= '' then
      close_run(id, owner, delivery)
    elseif status == 'abandoned' then
      call('HSET', key, 'status', 'running')
    end
  elseif steps == 0 then
    return
  end
  call('HINCRBY', key, 'steps', steps)
  for _, step in ipairs(delivery.timeline) do call('HSET', 'timeline:' .. id, unpack(step)) end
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
    unlist_run(id)
    for _, reservation in ipairs(load_reservations(call('SMEMBERS', 'holds:' .. parking(id)))) do
      hand_over(reservation, me)
    end
    call('ZREM', 'leases', parking(id))
  end
  take_run(id, opening.writer)
  for _, field in ipairs({ 'parent', 'session', 'labels' }) do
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
    known and known.decision or false,
  }
end

local function grant(request, size, stored)
  local key = 'hold:' .. request.ticket
  place({ accounts = request.accounts, size = size }, 1)
  for i, account in ipairs(request.accounts) do
    change(account).stored_limit = stored[i]
    for u, limit in ipairs(request.limits[i]) do
      if limit ~= UNLIMITED then change(account)['limit_' .. UNITS[u]] = limit end
    end
  end
  call('HSET', key, 'owner', me, 'run', request.run,
    'accounts', table.concat(request.accounts, ' '), 'usd', size[1], 'tokens', size[2])
  for u, most in ipairs(request.estimate) do call('HSET', key, 'estimate_' .. UNITS[u], most) end
  call('SADD', 'holds:' .. me, request.ticket)
  if request.run ~= '' then call('SADD', 'tickets:' .. request.run, request.ticket) end
end

function calls.reserve(request)
  renew()
  settle(request.ticket, 'drop')
  local stored, limits, standings, steps = {}, {}, {}, 0
  for i, account in ipairs(request.accounts) do
    local tally, usd, tokens = look(account), unpack(request.limits[i])
    local found = not run_of(account) and tonumber(call('HGET', 'limits', limit_field(account)))
    stored[i], limits[i] = found or UNLIMITED, { usd ~= UNLIMITED and found or usd, tokens }
    standings[i] = { digits(tally.spent_usd), digits(tally.spent_tokens), digits(stored[i]) }
  end
  local size = borrow(request.size, request, limits)
  if request.least[1] then trim(size, borrow(request.least, request, limits), request, limits) end
  local verdict = decide(request, size, limits)
  if request.counts_steps and call('EXISTS', 'run:' .. request.run) == 1 then
    local ended = call('HGET', 'run:' .. request.run, 'steps') or 0
    steps = ended + call('SCARD', 'tickets:' .. request.run)
  end
  if not request.is_trial then
    for _, outer in ipairs(load_reservations(request.lineage)) do
      call(verdict[1] == 'wait' and 'SADD' or 'SREM', 'stalled', outer.ticket)
    end
    if verdict[1] == 'granted' then grant(request, size, stored) end
  end
  return { verdict, { digits(size[1]), digits(size[2]) }, standings, steps }
end

function calls.deliver(delivery, snapshot)
  renew()
  local writer, steps, charged = 'writer:' .. delivery.writer, 0, {}
  local applied = tonumber(call('GET', writer))
  for _, entry in ipairs(delivery.entries) do
    if not applied or entry.sequence > applied then
      if entry.ticket ~= '' then settle(entry.ticket, entry.change, entry.cost) end
      local cost, learned = entry.cost, entry.learned
      if cost[1] ~= 0 or cost[2] ~= 0 or learned[1] ~= 0 or learned[2] ~= 0 then
        spend(entry.accounts, cost, entry.estimated)
        for _, account in ipairs(entry.accounts) do
          charged[account] = change(account)
          for u, unit in ipairs(UNITS) do
            if learned[u] ~= 0 then charged[account]['last_' .. unit] = learned[u] end
          end
        end
      end
      steps, applied = steps + entry.steps, entry.sequence
      call('SET', writer, applied, 'PX', math.ceil(settings.retention * 1000))
    end
  end
  if delivery.run ~= '' then update_run(delivery.run, delivery, steps, snapshot) end
  local spent = {}
  for account, tally in pairs(charged) do
    table.insert(spent, { account, digits(tally.spent_usd), digits(tally.spent_tokens) })
  end
  return spent
end

function calls.kill(target)
  call('SADD', 'kills', target.run)
  change('run:' .. target.run)
  list_run(target.run)
  return call('EXISTS', 'run:' .. target.run)
end

function calls.decide(given)
  local key = 'run:' .. given.run
  local pause, shown, status = unpack(call('HMGET', key, 'pause', 'shown', 'status'))
  if pause ~= given.pause or shown ~= 'paused' then return 0 end
  call('HSET', key, 'decision', given.decision)
  if given.ending ~= '' and status ~= 'running' then call('HSET', key, 'status', given.ending) end
  list_run(given.run)
  return call('INCR', 'changes')
end

function calls.set_limit(given)
  put('limits', limit_field(given.account), given.usd)
  if given.usd ~= '' or not look(given.account).new then
    change(given.account).stored_limit = tonumber(given.usd) or UNLIMITED
  end
  call('INCR', 'changes')
end

function calls.mark(given)
  change(given.account)
  return call('HSETNX', 'account:' .. given.account, 'mark_' .. given.mark, 1)
end

function calls.link(given)
  local key = 'link:' .. given.link
  call('LREM', key, 0, given.run)
  call('RPUSH', key, given.run)
  call('LTRIM', key, -given.most, -1)
  call('EXPIRE', key, given.seconds)
end

function calls.follow(given)
  local key = 'link:' .. given.link
  return call('LLEN', key) > 1 and call('RPOP', key) or call('LINDEX', key, 0)
end

function calls.pulse()
  renew()
  return { call('SINTER', 'kills', settings.prefix .. 'open:' .. me), call('GET', 'changes') or 0 }
end

local function describe_run(id, updated)
  local tally = look('run:' .. id)
  return {
    id, updated, { digits(tally.spent_usd), digits(tally.spent_tokens) }, #abandoned_tickets(id),
    call('HMGET', 'run:' .. id,
      'shown', 'parent', 'session', 'steps', 'labels', 'summary', 'pause', 'decision'),
  }
end

function calls.run(query)
  reap()
  local updated = call('ZSCORE', 'runs', query.run)
  return updated and describe_run(query.run, updated)
end

function calls.runs(query)
  reap()
  local rows, offset = {}, 0
  repeat
    local page = call('ZREVRANGEBYSCORE', query.index, query.updated, '-inf',
      'WITHSCORES', 'LIMIT', offset, settings.batch)
    for i = 1, #page, 2 do
      local was_given = tonumber(page[i + 1]) == tonumber(query.updated) and page[i] >= query.run
      if #rows < query.limit and not was_given then
        table.insert(rows, describe_run(page[i], page[i + 1]))
      end
    end
    offset = offset + settings.batch
  until #rows >= query.limit or #page < 2 * settings.batch
  return rows
end

function calls.timeline(query)
  return call('HVALS', 'timeline:' .. query.run)
end

function calls.balances(query)
  reap()
  local rows = {}
  local page = call('ZRANGEBYLEX', 'budgets', query.after, query.before, 'LIMIT', 0, query.limit)
  for i, name in ipairs(page) do
    local account = string.gsub(name, '^(%S*) (.*)', '%2:%1')
    local tally = look(account)
    rows[i] = {
      account,
      { digits(tally.spent_usd), digits(tally.spent_tokens) },
      { digits(tally.held_usd), digits(tally.held_tokens) },
      { digits(tally.limit_usd), digits(tally.limit_tokens) },
      { digits(tally.estimated_usd), digits(tally.stored_limit) },
    }
  end
  return rows
end

-- Format 2 adds indexes. Each call builds one batch, so any process can finish what another began.
local function upgrade()
  local keyed = call('SPOP', 'keyed', settings.batch)
  for _, account in ipairs(keyed) do call('ZADD', 'budgets', 0, listed(account)) end
  local done = tonumber(call('GET', 'upgrading'))
  local runs = call('ZRANGE', 'runs', done, done + settings.batch - 1)
  for _, id in ipairs(runs) do list_run(id) end
  if keyed[1] or runs[1] then call('INCRBY', 'upgrading', #runs) else call('DEL', 'upgrading') end
end

local format, upgrading, epoch = unpack(redis.call('MGET',
  KEYS[1], settings.prefix .. 'upgrading', settings.prefix .. 'epoch:' .. me))
if format == '1' then
  upgrading = call('SET', 'upgrading', 0)
elseif format and tonumber(format) ~= settings.format then
  return redis.error_reply('FORMAT ' .. format)
end
if tonumber(format) ~= settings.format then redis.call('SET', KEYS[1], settings.format) end
if upgrading then
  upgrade()
  return { digits(now * 1e6), 'again' }
end

-- A client raises its epoch when it gives up on a call, which must do nothing if it comes late.
local behind = (tonumber(epoch) or 0) - tonumber(ARGV[2])
if behind > 0 then return { digits(now * 1e6), 'again' } end
if behind < 0 then call('SET', 'epoch:' .. me, ARGV[2], 'EX', 86400) end

local argument = cjson.decode(ARGV[4])
local result = calls[ARGV[3]](argument, ARGV[5])
save_accounts(argument.period_ends or {})
return { digits(now * 1e6), 'done', result or false }
