-- SPDX-License-Identifier: GPL-2.0
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

local function sieve(limit)
  local composite, count = {}, 0
  for i = 2, limit do
    if not composite[i] then
      count = count + 1
      for j = i * i, limit, i do composite[j] = true end
    end
  end
  return count
end

local function words()
  local list = {}
  for i = 1, 5000 do list[i] = string.format("%d", i * 7919 % 10007) .. math.sin(i) end
  table.sort(list)
  return #table.concat(list)
end

while os.clock() < 2 do fib(29) sieve(100000) words() end
