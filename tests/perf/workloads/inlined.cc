// SPDX-License-Identifier: GPL-2.0
// Templates of the standard library, which inline each other many levels deep.
#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

// Nothing calls this, so the linker can discard it.
std::deque<std::string> unused(std::deque<std::string> words)
{
	std::stable_sort(words.begin(), words.end());
	return words;
}

int main(int argc, char **argv)
{
	std::vector<std::string> words(argv, argv + argc);
	std::map<std::string, std::vector<int>> ordered;
	std::unordered_map<std::string, int> hashed;

	std::sort(words.begin(), words.end());
	for (const std::string &word : words)
		ordered[word + "."].push_back(hashed[word]++);
	return ordered.size() > 1000;
}
