# SPDX-License-Identifier: GPL-2.0
# Generated code that calls the library's C, which calls generated code again.
abort "this Ruby has no YJIT" unless RubyVM::YJIT.enabled?

def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)

def sorts
  random = Random.new(1)
  Array.new(5000) { random.rand(1 << 30).to_s }.sort_by { |word| -word.to_i }.group_by(&:size).size
end

def matches = (1..3000).count { |i| "hello user#{i}@example.com".match?(/(\w+)@(\w+)\.com/) }

def counts = (1..20000).each_with_object(Hash.new(0)) { |i, seen| seen[i * i % 101] += 1 }.size

fib(27) + sorts + matches + counts while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 2
