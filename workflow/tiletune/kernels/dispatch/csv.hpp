// The cells of one line of CSV, as a program or a spreadsheet saves it.
#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

namespace tiletune::csv {

// What is wrong with a line.
struct Fault {
    std::string cause;
};

inline std::string lowered(std::string text) {
    for (char& letter : text) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
    return text;
}

inline std::string trimmed(const std::string& text) {
    const size_t first = text.find_first_not_of(" \t");
    return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

// Empty cells at the end are dropped.
inline std::vector<std::string> cells_of(const std::string& line) {
    const auto uses = [&](char separator) { return std::count(line.begin(), line.end(), separator); };
    const char separator = std::max({',', ';', '\t', '|'}, [&](char a, char b) { return uses(a) < uses(b); });
    std::vector<std::string> cells(1);
    bool quoted = false;
    for (const char letter : line) {
        if (letter == '"')
            quoted = !quoted;
        else if (letter == separator && !quoted)
            cells.emplace_back();
        else
            cells.back() += letter;
    }
    for (std::string& cell : cells) cell = trimmed(cell);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    return cells;
}

// The whole of `text` as a number, whatever the program's locale.
template <class Number>
bool parse(const std::string& text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
}

}  // namespace tiletune::csv
