-- SPDX-License-Identifier: GPL-2.0
-- Sorting, patterns and tables. Each error() and each yield is a longjmp() in the interpreter.
for round = 1, tonumber(arg[1]) do
	local words = {}
	for word in coroutine.wrap(function()
		for n = 1, 200 do coroutine.yield(("%x"):format(n * 7919 * round % 65521)) end
	end) do
		words[#words + 1] = word:gsub("%d", function(digit) return digit .. "_" end)
	end
	table.sort(words, function(a, b) return a > b end)
	assert(not pcall(error, table.concat(words, " ")))
end
